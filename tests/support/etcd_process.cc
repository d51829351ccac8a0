#include "tests/support/etcd_process.h"

#include <iostream>
#include <stdexcept>
#include <utility>

#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

// It starts sooner this way, and does not wait for a disk that the brokers keep busy.
EtcdOptions WithTestFlags(EtcdOptions options) {
  options.flags.insert(options.flags.begin(),
                       {"--heartbeat-interval=50", "--election-timeout=500", "--unsafe-no-fsync"});
  return options;
}

}  // namespace

EtcdProcess::EtcdProcess(EtcdOptions options) : launcher::Etcd(WithTestFlags(std::move(options))) {}

EtcdProcess::~EtcdProcess() {
  if (::testing::Test::HasFailure()) std::cerr << "The end of etcd's log:\n" << log();
}

void EtcdProcess::Snapshot(const std::filesystem::path& file) const {
  const ProcessResult result = Ctl({"snapshot", "save", file});
  if (result.exit_code != 0) throw std::runtime_error("etcd was not saved:\n" + result.err);
}

ProcessResult EtcdProcess::Ctl(const std::vector<std::string>& args, std::string input) const {
  std::vector<std::string> command = options().launcher;
  command.insert(command.end(), {"etcdctl", "--endpoints", endpoints(), "--command-timeout=30s",
                                 "--dial-timeout=30s"});
  command.insert(command.end(), args.begin(), args.end());
  return RunProcess(std::move(command), {.input = std::move(input)});
}

}  // namespace escrow::testing
