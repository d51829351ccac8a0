#include <csignal>
#include <string>
#include <thread>

#include "tests/sdk/fixture.h"
#include "tests/support/process.h"

namespace escrow::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

std::vector<std::string> BenchCommand(const std::string& address, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {BinaryPath("escrow-bench"), "txn", "--broker", address});
  return flags;
}

std::string Member(const std::string& name, std::size_t value) {
  return "\"" + name + "\": " + std::to_string(value) + ",";
}

double FigureIn(const std::string& json, const std::string& name) {
  return std::stod(json.substr(json.find(':', json.find('"' + name + '"')) + 1));
}

using BenchTest = SdkTest;

TEST_F(BenchTest, CountsExactlyWhatTheTopicGainedAndVerifiesIt) {
  ASSERT_THAT(NewProducer().Send(Order("from before")), Succeeds());
  const ProcessResult result = RunProcess(BenchCommand(
      broker.address(), {"--topic", "orders", "--in-flight", "8", "--connections", "3", "--size",
                         "1KiB", "--duration", "100ms", "--consume", "--json"}));
  ASSERT_EQ(result.exit_code, 0) << result;
  const std::vector<std::string> bodies = Bodies();
  EXPECT_EQ(bodies.back().size(), 1024);
  EXPECT_THAT(result.out, HasSubstr(Member("committed", bodies.size() - 1)));
  EXPECT_THAT(result.out, HasSubstr(Member("delivered", bodies.size() - 1)));
  EXPECT_THAT(result.out, ContainsRegex("^\\{.*\"per_second\": [0-9.]+,.*\"p50_ms\": [0-9.]+,"
                                        ".*\"p99_ms\": [0-9.]+,.*\"verified\": true\\}\n$"));
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(Undecided(), 0);
}

TEST_F(BenchTest, CountsUnawaitedCommitsOnceTheyAreConfirmed) {
  const ProcessResult result = RunProcess(BenchCommand(
      broker.address(), {"--unawaited", "--topic", "orders", "--in-flight", "4", "--connections",
                         "2", "--duration", "100ms", "--consume", "--json"}));
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.out, HasSubstr(Member("committed", Bodies().size())));
  EXPECT_THAT(result.out, HasSubstr(Member("delivered", Bodies().size())));
  EXPECT_EQ(Undecided(), 0);
}

TEST_F(BenchTest, CountsAsExactlyOverRocketMqsProtocol) {
  const ProcessResult result = RunProcess(BenchCommand(
      broker.address(), {"--protocol", "rocketmq", "--topic", "orders", "--in-flight", "8",
                         "--connections", "2", "--duration", "100ms", "--consume", "--json"}));
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.out, HasSubstr(Member("committed", Bodies().size())));
  EXPECT_THAT(result.out, HasSubstr(Member("delivered", Bodies().size())));
  EXPECT_TRUE(NewConsumer().Pull("orders").value().deliveries.at(0).message().origin.has_value());
  EXPECT_EQ(Undecided(), 0);
}

TEST_F(BenchTest, StaysExactThroughABrokersDeathAndAnInterrupt) {
  const Process bench(BenchCommand(
      broker.address(),
      {"--topic", "orders", "--in-flight", "4", "--size", "8", "--duration", "1m", "--json"}));
  Consumer reader = NewConsumer();
  ASSERT_FALSE(reader.Pull("orders", {.wait = kPatience}).value().deliveries.empty());
  broker.Kill();
  broker.Start();
  bench.Signal(SIGINT);
  ASSERT_EQ(bench.Wait(), 0) << bench.err();
  EXPECT_THAT(bench.out(), HasSubstr(Member("committed", Bodies().size())));
}

TEST_F(BenchTest, ALowRateIsTakenOverItsWholeSchedule) {
  const ProcessResult result =
      RunProcess(BenchCommand(broker.address(), {"--rate", "2", "--duration", "500ms", "--json"}));
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(FigureIn(result.out, "committed"), 1);
  EXPECT_LE(FigureIn(result.out, "per_second"), 2);
}

TEST_F(BenchTest, AFixedRateStartsExactlyWhatIsDueAndTimesDeliveries) {
  const ProcessResult result = RunProcess(
      BenchCommand(broker.address(), {"--topic", "orders", "--rate", "300", "--connections", "2",
                                      "--duration", "200ms", "--consume", "--json"}));
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(Bodies().size(), 60);
  for (const auto& [name, value] : {std::pair("committed", 60), std::pair("delivered", 60),
                                    std::pair("in_flight", 16384), std::pair("held_back", 0)}) {
    EXPECT_THAT(result.out, HasSubstr(Member(name, value)));
  }
  EXPECT_GE(FigureIn(result.out, "seconds"), 0.196);
  EXPECT_NEAR(FigureIn(result.out, "mib_per_second"), FigureIn(result.out, "per_second") / 1024,
              0.001);
  EXPECT_GT(FigureIn(result.out, "delivery_p50_ms"), 0);
  EXPECT_LE(FigureIn(result.out, "lag_at_end"), 60);
}

// A closed loop would have two slow transactions. A slow machine only adds to the hundred here.
TEST_F(BenchTest, AtAFixedRateAStallCountsAgainstAllThatFellDueInIt) {
  const Process bench(BenchCommand(
      broker.address(),
      {"--topic", "orders", "--rate", "100", "--in-flight", "2", "--duration", "1m", "--json"}));
  ASSERT_FALSE(NewConsumer().Pull("orders", {.wait = kPatience}).value().deliveries.empty());
  broker.Signal(SIGSTOP);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  broker.Signal(SIGCONT);
  bench.Signal(SIGINT);
  ASSERT_EQ(bench.Wait(), 0) << bench.err();
  const std::string out = bench.out();
  EXPECT_THAT(out, HasSubstr(Member("committed", Bodies().size())));
  // At least 40 have waited for half the stall.
  EXPECT_GE(FigureIn(out, FigureIn(out, "committed") < 400 ? "p90_ms" : "p99_ms"), 500) << out;
  EXPECT_GE(FigureIn(out, "held_back"), 40) << out;
  EXPECT_THAT(out, HasSubstr("\"rate_kept\": false"));
  EXPECT_THAT(bench.err(), HasSubstr("the rate of 100/s was not kept"));
}

TEST_F(BenchTest, ARateOutOfReachIsGivenUpWithWhatWasCommitted) {
  const ProcessResult result =
      RunProcess(BenchCommand(broker.address(), {"--topic", "orders", "--rate", "10000000",
                                                 "--in-flight", "1", "--size", "8", "--json"}));
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.err, HasSubstr("fell 10s behind its schedule; lower --rate"));
  EXPECT_THAT(result.out, HasSubstr(Member("committed", Bodies().size())));
}

TEST(BenchUsageTest, ExitCodesTellBadUsageFromAnAbsentBroker) {
  const ReservedPort dead;
  const ProcessResult absent = RunProcess(BenchCommand(dead.address(), {"--json"}));
  EXPECT_EQ(absent.exit_code, 3);
  EXPECT_THAT(absent.err, HasSubstr(dead.address()));
  EXPECT_EQ(absent.out, "");

  const std::vector<std::vector<std::string>> mistakes = {
      {"--duration", "5"},
      {"--size", "5MiB"},
      {"--in-flight", "0"},
      {"--rate", "0"},
      {"--rate", "10", "--protocol", "rocketmq"},
      {"--unawaited", "--protocol", "rocketmq"},
      {"--unawaited", "--rate", "10"},
      {"--size", "2GiB", "--rate", "10"},
      {"--connections", "2", "--in-flight", "1"}};
  for (const std::vector<std::string>& flags : mistakes) {
    const ProcessResult result = RunProcess(BenchCommand(dead.address(), flags));
    EXPECT_EQ(result.exit_code, 2) << result;
    EXPECT_THAT(result.err, HasSubstr(flags.front()));
  }
}

ProcessResult RunInMiniature(const std::string& scenario, const TempDir& directory,
                             const std::string& broker_flag = "--check-interval-max=50ms") {
  return RunProcess({BinaryPath("escrow-bench"), "scale", scenario, "--json", "--dir",
                     directory.path(), "--pending=1500", "--parked=301", "--topics=40",
                     "--connections=8", "--large-size=8KiB", "--backlog=1MiB",
                     "--retention-size=1MiB", "--duration=30ms", "--broker-flag=" + broker_flag});
}

// The parameter is a figure, named "scenario.figure", with a pattern for its value.
class ScaleBenchTest : public ::testing::TestWithParam<std::string> {};

TEST_P(ScaleBenchTest, RunsInMiniatureAndLeavesNothingBehind) {
  const TempDir directory;
  const ProcessResult result =
      RunInMiniature(GetParam().substr(0, GetParam().find('.')), directory);
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.out, ContainsRegex(GetParam()));
  EXPECT_THAT(result.out, ContainsRegex("rss_mb[a-z_0-9]*\": [1-9]"));
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

INSTANTIATE_TEST_SUITE_P(Scenarios, ScaleBenchTest,
                         ::testing::Values("idle.log_bytes_per_txn.: 1[0-9]{3},",
                                           "pending.halves.: 1500,", "parked.halves.: 301,",
                                           "delayed.waiting.: 1500,", "topics.topics.: 40,",
                                           "backlog.messages.: 1024,", "catch-up.behind.: 103,",
                                           "fast-producer.large_per_second.: [1-9]",
                                           "stuck-consumer.delivered_to_another_group.: 103",
                                           "connections.txn_per_second.: [1-9]",
                                           "large-frames.seconds", "soak.committed.: [1-9]"),
                         [](const auto& test) {
                           std::string scenario = test.param.substr(0, test.param.find('.'));
                           std::erase(scenario, '-');
                           return scenario;
                         });

TEST(ClusterBenchTest, ComparesRatesTimesAKillAndLeavesNothingBehind) {
  const TempDir directory;
  const Process bench({BinaryPath("escrow-bench"), "cluster", "--json", "--dir", directory.path(),
                       "--duration=200ms", "--in-flight=8", "--rounds=1", "--kills=1",
                       "--leases=100", "--pending=100", "--node-flag=--replica-timeout=10s"});
  ASSERT_EQ(bench.Wait(2 * kPatience), 0) << bench.err();
  for (const std::string figure :
       {"single_per_second", "leader_per_second", "follower_per_second", "failover_max_ms"}) {
    EXPECT_THAT(bench.out(), ::testing::ContainsRegex(figure + ".: [1-9]"));
  }
  EXPECT_THAT(bench.out(), ::testing::ContainsRegex("leader_serial_ratio.: [0.]*[1-9]"));
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

TEST(BenchUsageTest, AScenarioThatCannotBePlayedFailsAndSaysWhy) {
  const TempDir directory;
  const ProcessResult refused = RunInMiniature("topics", directory, "--max-topics=5");
  EXPECT_EQ(refused.exit_code, 1);
  EXPECT_THAT(refused.err, HasSubstr("--max-topics"));
  EXPECT_THAT(RunInMiniature("idle", directory, "--no-such-flag").err, HasSubstr("--no-such-flag"));
  EXPECT_EQ(RunInMiniature("no-such-scenario", directory).exit_code, 2);
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

}  // namespace
}  // namespace escrow::testing
