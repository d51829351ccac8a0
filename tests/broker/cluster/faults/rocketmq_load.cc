#include "tests/broker/cluster/faults/rocketmq_load.h"

#include <map>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

using Protocol = RocketMqLoad::Protocol;

constexpr const char* kJournal = "journal";
constexpr const char* kStopFile = "stop";

std::vector<std::string> CommandFor(Protocol protocol, const std::filesystem::path& dir,
                                    const Pace& pace, const std::vector<std::string>& brokers) {
  std::vector<std::string> command = {
      "node", SourcePath("tests/broker/cluster/faults/clients/grpc_load.js")};
  if (protocol == Protocol::kRemoting) {
    command = Java("classic-5", {"-Drocketmq.client.rebalance.waitInterval=2000", "ClassicLoad"});
  }
  command.insert(command.end(), {RocketMqLoad::TopicOf(protocol), dir / kJournal, pace.hurry_file(),
                                 dir / kStopFile});
  command.insert(command.end(), brokers.begin(), brokers.end());
  return command;
}

History::Fate FateNamed(const std::string& name) {
  using enum History::Fate;
  const std::map<std::string, History::Fate> fates = {
      {"acknowledged", kAcknowledged}, {"rolled-back", kRolledBack}, {"unknown", kUnknown}};
  return fates.at(name);
}

}  // namespace

std::string RocketMqLoad::TopicOf(Protocol protocol) {
  return protocol == Protocol::kGrpc ? "grpc" : "remoting";
}

RocketMqLoad::RocketMqLoad(Protocol protocol, const std::vector<std::string>& brokers,
                           const Pace& pace)
    : topic_(TopicOf(protocol)),
      history_(std::vector<std::string>(protocol == Protocol::kRemoting ? 1 : 0, "pusher")),
      client_(CommandFor(protocol, dir_.path(), pace, brokers), absl::StrJoin(brokers, ";")) {}

void RocketMqLoad::StopWriting() const {
  WriteFile(dir_.path() / kStopFile, "");
  Await("stopped");
}

void RocketMqLoad::Await(const std::string& line) const {
  if (client_.Prints(line)) return;
  // Before the throw, so that the client's logs are printed.
  ADD_FAILURE() << "The " << topic_ << " client has not " << line << ".";
  throw std::runtime_error("The load is not as the test needs it.");
}

const History& RocketMqLoad::history() {
  ReadJournal();
  return history_;
}

std::size_t RocketMqLoad::checks() {
  ReadJournal();
  return checks_;
}

void RocketMqLoad::ReadJournal() {
  if (!journal_.is_open()) journal_.open(dir_.path() / kJournal);
  journal_.clear();
  for (std::string text; std::getline(journal_, text);) {
    unfinished_ += text;
    if (!journal_.eof()) Record(std::exchange(unfinished_, ""));
  }
}

void RocketMqLoad::Record(const std::string& event) {
  const std::vector<std::string> words = absl::StrSplit(event, ' ');
  const std::string& verb = words.at(0);
  if (verb == "wrote") return history_.Wrote({words.at(2)}, FateNamed(words.at(1)));
  if (verb == "saw") return history_.Saw(std::stoull(words.at(1)), words.at(2));
  if (verb == "acked") return history_.Acked(words.at(1));
  if (verb == "delivered") {
    return history_.Delivered(std::stoull(words.at(1)), words.at(2), words.at(3));
  }
  if (verb != "checked") return history_.Violate(event);
  ++checks_;
}

}  // namespace escrow::testing
