// However many connections are made, the log has its descriptors and an operator gets in.
#include <sys/resource.h>
#include <sys/socket.h>

#include <deque>

#include "common/units.h"
#include "tests/broker/host/sdk_client.h"
#include "tests/broker/resources/raw_call.h"

namespace escrow::testing {
namespace {

using std::string_view_literals::operator""sv;

constexpr auto kHttp2Greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"sv;

Words WithDescriptors(int count) {
  return {"sh", "-c", absl::StrCat("ulimit -n ", count, " && exec \"$@\""), "sh"};
}

Descriptor ConnectAndSend(const std::string& address, std::string_view text) {
  Descriptor socket = ConnectToLoopback(address);
  ::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
  return socket;
}

// Empty if the broker closes the connection instead.
std::string FirstBytesOf(const Descriptor& socket) {
  std::string bytes(12, '\0');
  bytes.resize(std::max<ssize_t>(0, ::recv(socket.get(), bytes.data(), bytes.size(), MSG_WAITALL)));
  return bytes;
}

TEST(Sockets, IdleOnesOnBothPortsTakeNeitherTheLogsDescriptorsNorAnOperatorsPlace) {
  rlimit own{};
  ::getrlimit(RLIMIT_NOFILE, &own);
  own.rlim_cur = own.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &own);
  const ReservedPort metrics;
  const BrokerProcess broker({"--segment-size=64KiB", "--metrics-listen", metrics.address()},
                             WithDescriptors(1024));
  EXPECT_THAT(broker.log(), HasSubstr("Lowering --max-connections to 540"));
  Stream oldest(ChannelTo(broker.address()), {});
  ASSERT_THAT(oldest.Ask("get_status {}"), IsServed());

  std::vector<Descriptor> idle;
  for (int i = 0; i < 1100; ++i) {
    idle.push_back(ConnectAndSend(metrics.address(), "GET /met"));
    ASSERT_NE(FirstBytesOf(idle.emplace_back(ConnectAndSend(broker.address(), kHttp2Greeting))),
              "");
  }
  const std::filesystem::directory_iterator open(absl::StrCat("/proc/", broker.pid(), "/fd"));
  EXPECT_LT(std::distance(open, {}), 1024 - 256);

  const std::string send =
      "send { messages { topic: 'orders' body: '" + std::string(40 * kKiB, 'x') + "' } }";
  for (int i = 0; i < 8; ++i) ASSERT_THAT(oldest.Ask(send), IsServed());
  EXPECT_TRUE(CallUnary(broker.address(), &v1::Admin::Stub::GetStatus, "").status.ok());
  EXPECT_EQ(RawClient(broker).Send(Order("A")).status().code(), rmq::OK);
  EXPECT_EQ(FirstBytesOf(ConnectAndSend(metrics.address(), "GET /readyz HTTP/1.1\r\n\r\n")),
            "HTTP/1.1 200");
}

TEST(Sockets, OneMoreIsTurnedAwayWhenAllHaveACall) {
  const BrokerProcess broker({"--max-connections=1"});
  std::deque<RawCall> waiting;
  std::shared_ptr<grpc::Channel> channel;
  for (int i = 0; i < 1 + 100; ++i) {
    channel = ChannelTo(broker.address());
    waiting.emplace_back(channel, "/escrow.v1.Broker/Pull",
                         WireOf<v1::PullRequest>("group: 'g' topic: 'orders' wait_ms: 300000"));
  }
  ASSERT_TRUE(WaitUntil([&] {
    PatientContext context;
    v1::GetTopicResponse topic;
    v1::Admin::Stub(channel).GetTopic(&context, FromText<v1::GetTopicRequest>("name: 'orders'"),
                                      &topic);
    return !topic.groups().empty() && topic.groups(0).waiting_pulls() == waiting.size();
  }));
  const auto is_taken = [&] {
    return !FirstBytesOf(ConnectAndSend(broker.address(), kHttp2Greeting)).empty();
  };
  EXPECT_FALSE(is_taken());
  waiting.pop_front();
  EXPECT_TRUE(WaitUntil(is_taken));
}

TEST(Sockets, TooFewDescriptorsStopTheStart) {
  const TempDir dir;
  Words command = WithDescriptors(256);
  command.insert(command.end(), {BinaryPath("escrow-broker"), "--data-dir", dir.path() / "data"});
  command.emplace_back("--listen=127.0.0.1:0");
  const ProcessResult result = RunProcess(command);
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_THAT(result.err, HasSubstr("raise `ulimit -n`"));
}

}  // namespace
}  // namespace escrow::testing
