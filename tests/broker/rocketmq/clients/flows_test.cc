// Programs that judge for themselves: the flows of classic/, spring/ and go/classic/, and the
// manual's example.
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/broker/rocketmq/clients/client_process.h"
#include "tests/support/broker_process.h"

namespace escrow::testing {
namespace {

// Those of classic/AccessFlows.java and spring/SpringAccessFlows.java.
constexpr std::string_view kAccessKeys = R"(
[keys.shop]
secret = "the-secret-of-the-shop"
producer_group = "shop"
produce = ["orders"]

[keys.billing]
secret = "the-secret-of-billing"
consume = { topics = ["orders"], groups = ["billing"] }
)";

void ExpectJavaFlowsPass(const std::string& client, std::vector<std::string> args) {
  const TempDir dir;
  WriteFile(dir.path() / "access.toml", kAccessKeys);
  std::vector<std::string> flags = QuickCheckFlags();
  const BrokerProcess broker(flags);
  flags.insert(flags.end(), {"--require-tls", "--access-file", dir.path() / "access.toml"});
  const BrokerProcess secure_broker(flags);

  // A lock has a fixed second. A client that hung up over that would be out of its group until its
  // next heartbeat.
  args.insert(args.begin(), {"-Dcom.rocketmq.remoting.client.closeSocketIfTimeout=false",
                             "-Descrowctl=" + BinaryPath("escrowctl"),
                             "-DsecureBroker=" + secure_broker.address()});
  const ClientProcess flows(Java(client, args), broker.address());
  EXPECT_EQ(flows.Wait(), 0);
}

void ExpectClassicFlowsPass(const std::string& client, const std::string& header_format,
                            const std::vector<std::string>& more_flows) {
  std::vector<std::string> args = {
      "-Drocketmq.serialize.type=" + header_format,
      "-Dcrossing=" + SourcePath("tests/broker/rocketmq/clients/crossing.js"), "Flows"};
  args.insert(args.end(), {"AccessFlows", "ConsumingFlows", "CrossingFlows", "OperatorFlows",
                           "RetryFlows", "SendingFlows", "TransactionFlows"});
  args.insert(args.end(), more_flows.begin(), more_flows.end());
  ExpectJavaFlowsPass(client, std::move(args));
}

TEST(ClassicClientFlows, Java5AndMqadmin) {
  ExpectClassicFlowsPass("classic-5", "JSON", {"MqadminFlows"});
}

#if ESCROW_EVERY_CLIENT

TEST(ClassicClientFlows, Java4) { ExpectClassicFlowsPass("classic-4", "ROCKETMQ", {}); }

TEST(ClassicClientFlows, SpringBoot) { ExpectJavaFlowsPass("spring", {"SpringFlows"}); }

TEST(ClassicClientFlows, Go) {
  const BrokerProcess broker;
  const ClientProcess flows({BuiltPath("go/classic"), broker.address(), "flows"}, broker.address());
  EXPECT_EQ(flows.Wait(), 0);
}

TEST(ClassicClientFlows, TheManualsExample) {
  const BrokerProcess broker;
  const std::string page = ReadFile(SourcePath("docs/rocketmq.md"));
  constexpr std::string_view kOpening = "```java\n";
  ASSERT_THAT(page, ::testing::HasSubstr(kOpening));
  const std::size_t begin = page.find(kOpening) + kOpening.size();
  const std::string example = page.substr(begin, page.find("```", begin) - begin);
  ASSERT_THAT(example, ::testing::HasSubstr("127.0.0.1:8081"));

  const TempDir dir;
  const std::string file = dir.path() / "Example.java";
  // On a busy machine, loading the client's classes outlasts a request's 3 seconds.
  WriteFile(file, absl::StrReplaceAll(
                      example, {{"127.0.0.1:8081", broker.address()},
                                {"producer.start();",
                                 "producer.setSendMsgTimeout(60_000);"
                                 "producer.setMqClientApiTimeout(60_000); producer.start();"},
                                {"consumer.start();",
                                 "consumer.setMqClientApiTimeout(60_000); consumer.start();"}}));
  const ClientProcess program(Java("classic-5", {file}), broker.address());
  EXPECT_EQ(program.Wait(), 0);
  EXPECT_THAT(program.out(), ::testing::HasSubstr("received order 17\n"));
}

#endif

}  // namespace
}  // namespace escrow::testing
