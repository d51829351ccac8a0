#include "tests/tools/escrowctl/data_fixture.h"

#include <fnmatch.h>

#include <algorithm>
#include <fstream>

#include "tests/broker/host/wire_client.h"

namespace escrow::testing {

std::vector<fs::path> FilesIn(const fs::path& directory, const std::string& pattern) {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& file : fs::directory_iterator(directory)) {
    if (::fnmatch(pattern.c_str(), file.path().filename().c_str(), 0) == 0) paths.push_back(file);
  }
  std::ranges::sort(paths);
  return paths;
}

std::map<fs::path, std::size_t> Fingerprint(const fs::path& directory) {
  std::map<fs::path, std::size_t> hashes;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(directory)) {
    hashes[file] = file.is_directory() ? 0 : std::hash<std::string>()(ReadFile(file));
  }
  return hashes;
}

void ReplaceDirectory(const fs::path& directory, const fs::path& by) {
  fs::remove_all(directory);
  fs::copy(by, directory, fs::copy_options::recursive);
}

void Overwrite(const fs::path& file, std::uint64_t offset, const std::string& bytes) {
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  ASSERT_TRUE(stream.seekp(static_cast<std::streamoff>(offset)) << bytes << std::flush) << file;
}

void FlipBit(const fs::path& file, std::uint64_t offset) {
  Overwrite(file, offset, {static_cast<char>(ReadFile(file).at(offset) ^ 4)});
}

void DataTest::Restart(Args flags) {
  if (broker_.running()) {
    EXPECT_EQ(broker_.Stop(), 0);
  }
  flags.insert(flags.end(), {"--check-after", "1h"});
  broker_.Start(std::move(flags));
}

void DataTest::RestartSmall(Args flags) {
  flags.insert(flags.end(), {"--retention-size", "256KiB", "--segment-size", "32KiB"});
  Restart(std::move(flags));
}

Producer DataTest::Connect(CheckCallback on_check) const {
  return Producer::Connect({.brokers = {broker_.address()},
                            .group = "shop",
                            .on_check = std::move(on_check),
                            .connection = {.client_name = "test"}})
      .value();
}

std::string DataTest::Send(const std::string& body) const {
  return CtlJson({"send", "orders", body}).at("id");
}

std::string DataTest::Commit(const std::string& id) const {
  return CtlJson({"txn", "commit", id, "--yes"}).at("id");
}

void DataTest::PassCheckpoint() const {
  Producer producer = Connect();
  for (int i = 0; i < 9; ++i) {
    ASSERT_TRUE(producer.Send({.topic = "noise", .body = std::string(4 << 20, '.')}).ok());
  }
}

void DataTest::TurnOver() const {
  const fs::path newest = Segments().back();
  Producer producer = Connect();
  ASSERT_TRUE(WaitUntil([&] {
    producer.Send({.topic = "noise", .body = std::string(8 << 10, '.')}).IgnoreError();
    return !fs::exists(newest);
  }));
}

std::string DataTest::Lease() const {
  const auto pulled =
      CallUnary(broker_.address(), &v1::Broker::Stub::Pull,
                "group: 'billing' topic: 'orders' max_messages: 1 lease_ms: 43200000");
  return pulled.response.deliveries().empty() ? "" : pulled.response.deliveries(0).receipt();
}

bool DataTest::Ack(const std::string& receipt) const {
  const auto acked =
      CallUnary(broker_.address(), &v1::Broker::Stub::Ack, "receipts: '" + receipt + "'");
  return acked.status.ok() && acked.response.refusals().empty();
}

std::vector<Json> DataTest::Bodies(const std::string& topic) const {
  return Each(CtlJson({"topic", "read", topic, "--limit", "0"}), "body");
}

Json DataTest::Snapshot() const {
  const auto ask = [this](Args args) {
    args.emplace_back("--json");
    ProcessResult result;
    EXPECT_TRUE(WaitUntil([&] { return (result = Ctl(args)).exit_code == 0; })) << result;
    return Json::parse(result.out);
  };
  Json snapshot = {{"topics", ask({"topic", "list", "--hidden"})},
                   {"groups", ask({"group", "list"})},
                   {"undecided", Each(ask({"txn", "list"}), "id")}};
  for (const char* topic : {"orders", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC"}) {
    snapshot[topic] = ask({"topic", "read", topic, "--limit", "0"});
  }
  return snapshot;
}

ProcessResult DataTest::Log(Args args, std::string input) const {
  args.insert(args.begin(), "log");
  args.insert(args.end(), {"--data-dir", broker_.data_dir()});
  return Ctl(std::move(args), std::move(input));
}

Json DataTest::LogJson(Args args, int exit_code) const {
  args.emplace_back("--json");
  const ProcessResult result = Log(std::move(args));
  EXPECT_EQ(result.exit_code, exit_code) << result;
  return Json::parse(result.out);
}

std::uint64_t DataTest::PositionOf(const std::string& kind, const std::string& text) const {
  Args dump = {"dump", "--json"};
  if (kind == "body") dump.emplace_back("--bodies");
  std::optional<std::uint64_t> position;
  for (const Json& row : Json::parse(Log(dump).out)) {
    if (row.at("kind") == kind && row.at("fields").dump().find(text) != std::string::npos) {
      position = row.at("position");
    }
  }
  return position.value();
}

DataTest::Place DataTest::PlaceOf(std::uint64_t position) const {
  constexpr std::uint64_t kSegmentHeader = 64;
  Place place;
  for (const fs::path& file : Segments()) {
    const std::uint64_t base = std::stoull(file.stem());
    if (base <= position) place = {file, kSegmentHeader + position - base};
  }
  return place;
}

DataTest::Place DataTest::Spoil(std::uint64_t position) const {
  const Place place = PlaceOf(position);
  FlipBit(place.file, place.offset + 10);
  return place;
}

std::vector<fs::path> DataTest::Segments() const {
  return FilesIn(broker_.data_dir() / "log", "*.log");
}

ProcessResult DataTest::RunBrokerOn(const fs::path& directory) const {
  return RunProcess(
      {BinaryPath("escrow-broker"), "--data-dir", directory, "--listen", "127.0.0.1:0"});
}

}  // namespace escrow::testing
