#include "tests/support/etcd_process.h"

#include <iostream>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace escrow::testing {

EtcdProcess::EtcdProcess(EtcdOptions options)
    : options_(std::move(options)), members_(options_.members) {
  Start();
}

EtcdProcess::~EtcdProcess() {
  constexpr std::size_t kShown = 2000;
  for (const Member& member : members_) {
    if (!member.process || !::testing::Test::HasFailure()) continue;
    const std::string log = member.process->err();
    std::cerr << "The end of etcd's log:\n"
              << log.substr(log.size() - std::min(log.size(), kShown));
  }
}

void EtcdProcess::Start() {
  for (std::size_t i = 0; i < members_.size(); ++i) {
    if (!members_[i].process) members_[i].process.emplace(CommandOf(i));
  }
  for (const Member& member : members_) {
    const Process& process = *member.process;
    const auto serves = [&] {
      return absl::StrContains(process.err(), "ready to serve client requests");
    };
    if (!WaitUntil([&] { return serves() || !process.running(); }) || !serves()) {
      throw std::runtime_error("etcd did not start; is etcd-server installed?\n" + process.err());
    }
  }
}

void EtcdProcess::Kill(std::size_t member) { members_.at(member).process.reset(); }

void EtcdProcess::Signal(int signal, std::size_t member) const {
  members_.at(member).process.value().Signal(signal);
}

ProcessResult EtcdProcess::Ctl(const std::vector<std::string>& args, std::string input) const {
  std::vector<std::string> command = options_.launcher;
  command.insert(command.end(), {"etcdctl", "--endpoints", endpoints(), "--command-timeout=30s",
                                 "--dial-timeout=30s"});
  command.insert(command.end(), args.begin(), args.end());
  return RunProcess(std::move(command), {.input = std::move(input)});
}

std::string EtcdProcess::endpoints() const {
  std::string urls;
  for (const Member& member : members_)
    absl::StrAppend(&urls, urls.empty() ? "" : ",", ClientUrl(member));
  return urls;
}

std::string EtcdProcess::ClientUrl(const Member& member) const {
  const std::string& reserved = member.client_port.address();
  return absl::StrCat(options_.uses_tls ? "https://" : "http://", options_.host,
                      reserved.substr(reserved.find(':')));
}

std::vector<std::string> EtcdProcess::CommandOf(std::size_t member) const {
  std::string all;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    absl::StrAppend(&all, i == 0 ? "" : ",", "m", i, "=http://", members_[i].peer_port.address());
  }
  const std::string name = absl::StrCat("m", member);
  const std::string peer_url = "http://" + members_[member].peer_port.address();
  const std::string client_url = ClientUrl(members_[member]);
  std::vector<std::string> command = options_.launcher;
  // It starts sooner this way, and does not wait for a disk that the brokers keep busy.
  command.insert(command.end(),
                 {"etcd", "--name=" + name, "--data-dir=" + (dir_.path() / name).string(),
                  "--listen-client-urls=" + client_url, "--advertise-client-urls=" + client_url,
                  "--listen-peer-urls=" + peer_url, "--initial-advertise-peer-urls=" + peer_url,
                  "--initial-cluster=" + all, "--heartbeat-interval=50", "--election-timeout=500",
                  "--unsafe-no-fsync"});
  command.insert(command.end(), options_.flags.begin(), options_.flags.end());
  return command;
}

}  // namespace escrow::testing
