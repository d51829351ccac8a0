// `escrow-bench txn --protocol remoting`, whose commits get no reply.
#include <sys/socket.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "common/remoting/bytes.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/broker_process.h"
#include "tests/support/process.h"
#include "tools/bench/broker/probe.h"
#include "tools/bench/txn/remoting_link.h"
#include "tools/bench/txn/remoting_txn.h"
#include "tools/launcher/loopback.h"

namespace escrow::bench {
namespace {

testing::ProcessResult RunRemotingLoad(const std::string& broker, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {testing::BinaryPath("escrow-bench"), "txn", "--protocol=remoting",
                               "--broker", broker, "--duration=100ms", "--json"});
  return testing::RunProcess(flags);
}

TEST(RemotingLoadTest, CountsExactlyWhatTheTopicGained) {
  const testing::BrokerProcess broker;
  Probe probe(broker.address());
  std::uint64_t committed = 0;
  // Later runs find messages in the topic, and the last one fills its socket.
  for (const char* flag : {"--connections=8", "--connections=3", "--size=2MiB"}) {
    const testing::ProcessResult result =
        RunRemotingLoad(broker.address(), {"--in-flight=8", "--consume", flag});
    ASSERT_EQ(result.exit_code, 0) << result;
    const nlohmann::json figures = nlohmann::json::parse(result.out);
    EXPECT_GE(figures.at("committed"), 8);
    EXPECT_EQ(figures.at("delivered"), figures.at("committed"));
    committed += figures.at("committed").get<std::uint64_t>();
    EXPECT_EQ(probe.CountMessages("bench").value(), committed);
    EXPECT_EQ(probe.GetTotals().value().undecided, 0);
  }
}

TEST(RemotingLoadTest, ARefusedHalfFailsTheRunWithTheBrokersReason) {
  const testing::BrokerProcess broker({"--no-auto-create"});
  const testing::ProcessResult result = RunRemotingLoad(broker.address(), {"--topic=absent"});
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, ::testing::HasSubstr("absent"));
  EXPECT_EQ(result.out, "");
}

TEST(RemotingLoadTest, RefusesWhatItCannotDo) {
  const testing::BrokerProcess broker;
  for (const char* flag : {"--tls", "--access-key=shop", "--rate=10"}) {
    const testing::ProcessResult result = RunRemotingLoad(broker.address(), {flag});
    EXPECT_EQ(result.exit_code, 2) << result;
    EXPECT_THAT(result.err, ::testing::HasSubstr("--protocol"));
  }
}

// Serves one connection like a broker that loses the first commit. Gives how many it kept.
std::uint64_t LoseOneCommit(const launcher::ReservedPort& port) {
  const launcher::Descriptor client(::accept(port.fd(), nullptr, nullptr));
  const auto read = [&](std::size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(std::max<ssize_t>(::recv(client.get(), bytes.data(), size, MSG_WAITALL), 0));
    return bytes;
  };
  remoting::FrameDecoder decoder;
  std::int64_t kept = -1;
  while (true) {
    const std::string length = read(remoting::kLengthBytes);
    if (length.empty()) return kept;
    const std::string bytes = read(remoting::ByteReader(length).Read<std::uint32_t>());
    EXPECT_TRUE(decoder.Decode(bytes).ok());
    if (decoder.frame().is_one_way()) {
      ++kept;
      continue;
    }
    std::string reply;
    remoting::AppendFrame(reply,
                          {.opaque = decoder.frame().opaque, .flag = remoting::Header::kReply}, {},
                          {{"offset", 1000 + std::max<std::int64_t>(kept, 0)}}, {});
    ::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }
}

TEST(RemotingLoadTest, ACommitThatTookNoEffectIsNotCountedAndFailsTheRun) {
  using namespace std::chrono_literals;
  const launcher::ReservedPort port;
  port.Listen();
  std::uint64_t kept = 0;
  std::thread broker([&] { kept = LoseOneCommit(port); });
  bench::Run run(10ms, 1);
  const LoadResult result = DriveRemoting(
      {.brokers = {port.address()}, .connection = {.request_timeout = 3s}, .in_flight = 4}, run,
      nullptr);
  broker.join();
  EXPECT_TRUE(absl::IsDataLoss(result.status)) << result.status;
  EXPECT_EQ(result.unknown, 1);
  EXPECT_GE(kept, 3);
  EXPECT_EQ(run.done(), kept);
}

}  // namespace
}  // namespace escrow::bench
