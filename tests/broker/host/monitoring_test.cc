// Metrics, probes and alert rules, with Prometheus's own checker.
#include <fcntl.h>
#include <httplib.h>
#include <sys/stat.h>

#include <fstream>
#include <regex>

#include "absl/strings/ascii.h"
#include "tests/broker/host/sdk_client.h"

namespace escrow::testing {
namespace {

using ::testing::HasSubstr;

std::string TextOf(const std::string& project_file) {
  std::ostringstream text;
  text << std::ifstream(SourcePath(project_file)).rdbuf();
  return text.str();
}

std::vector<std::string> Matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

// The status is 0 if nothing answers.
httplib::Response HttpGet(const std::string& address, const std::string& path) {
  httplib::Client client("http://" + address);
  client.set_read_timeout(kPatience);
  const httplib::Result result = client.Get(path);
  if (result) return *result;
  httplib::Response none;
  none.status = 0;
  return none;
}

class Monitoring : public ::testing::Test {
 protected:
  std::string Scrape() const { return HttpGet(port_.address(), "/metrics").body; }
  bool Shows(const std::string& sample) const {
    return Scrape().find("\nescrow_" + sample + "\n") != std::string::npos;
  }

  ReservedPort port_;
  BrokerProcess broker_{
      {"--metrics-listen", port_.address(), "--check-after", "1ms", "--max-checks", "1"}};
};

TEST_F(Monitoring, MetricsFollowTransactionsFromNobodyToAskToParkedToDecided) {
  ConsumerOf(broker_);
  Producer producer = ProducerOf(broker_);
  auto half =
      producer.Prepare({.topic = "orders", .body = "a secret body", .keys = {"a secret key"}})
          .value();
  EXPECT_TRUE(WaitUntil([&] { return Shows("transactions_without_checker 1"); })) << Scrape();
  EXPECT_TRUE(Shows("transactions_pending 1"));
  EXPECT_TRUE(Shows(R"(transactions_waiting{group="shop",reason="no_checker"} 1)"));
  EXPECT_FALSE(Shows("oldest_undecided_age_seconds 0"));

  const Producer unsure = ProducerOf(broker_, [](const Check&) { return Unknown("no database"); });
  EXPECT_TRUE(WaitUntil([&] { return Shows("transactions_parked 1"); })) << Scrape();
  const std::string id = half.id();
  EXPECT_THAT(std::move(half).Commit(), Succeeds());
  RunProcess(
      {BinaryPath("escrowctl"), "--broker", broker_.address(), "txn", "rollback", id, "--yes"});
  for (const char* sample :
       {"transactions_parked 0", "transactions_without_checker 0", "oldest_undecided_age_seconds 0",
        "checks_total 1", "checks_unknown_total 1", "ready 1",
        R"(transactions_decided_total{decider="producer",outcome="commit"} 1)",
        R"(consumer_lag{group="billing",topic="orders"} 1)",
        R"(request_duration_seconds_count{request="prepare"} 1)"}) {
    EXPECT_TRUE(Shows(sample)) << sample << " is not in\n" << Scrape();
  }
  EXPECT_FALSE(Shows("sync_duration_seconds_count 0"));
  EXPECT_THAT(Scrape() + broker_.log(), ::testing::Not(HasSubstr("secret")));
}

TEST_F(Monitoring, ExpiredMessagesAreCountedForTheirGroup) {
  ConsumerOf(broker_);
  ASSERT_THAT(
      ProducerOf(broker_).Send({.topic = "orders", .time_to_live = std::chrono::milliseconds(1)}),
      Succeeds());
  EXPECT_TRUE(WaitUntil([&] { return Shows("messages_expired_total 1"); })) << Scrape();
  EXPECT_TRUE(Shows(R"(consumer_expired_total{group="billing",topic="orders"} 1)"));
}

TEST_F(Monitoring, PromtoolTakesTheMetricsAndEachIsDocumented) {
  const std::string metrics = Scrape();
  const ProcessResult checked = RunProcess({"promtool", "check", "metrics"}, {.input = metrics});
  EXPECT_EQ(checked.exit_code, 0) << checked;
  const std::vector<std::string> names = Matches(metrics, R"(# TYPE escrow_(\w+))");
  EXPECT_GT(names.size(), 25);
  const std::string docs = TextOf("docs/monitoring.md");
  for (const std::string& name : names) EXPECT_THAT(docs, HasSubstr("`" + name + "`"));
  // A node's own are checked with a cluster, and the relay's with a relay.
  for (const std::string& used :
       Matches(TextOf("tools/packaging/alerts.yml"),
               R"(escrow_(?!cluster_|replica_|relay_)(\w+?)(_bucket)?\b)")) {
    EXPECT_THAT(names, ::testing::Contains(used));
  }
}

TEST(AlertRules, PromtoolTakesThemAndEachFiresAndHasARunbookEntry) {
  for (const auto& command :
       {std::vector<std::string>{"promtool", "check", "rules",
                                 SourcePath("tools/packaging/alerts.yml")},
        {"promtool", "test", "rules", SourcePath("tests/broker/host/alerts_test.yml")}}) {
    const ProcessResult result = RunProcess(command);
    EXPECT_EQ(result.exit_code, 0) << result;
  }
  const std::vector<std::string> alerts =
      Matches(TextOf("tools/packaging/alerts.yml"), R"(- alert: (\w+))");
  EXPECT_EQ(Matches(TextOf("docs/runbook.md"), R"(### (Escrow\w+))"), alerts);
  std::vector<std::string> anchors = alerts;
  for (std::string& anchor : anchors) absl::AsciiStrToLower(&anchor);
  EXPECT_EQ(Matches(TextOf("tools/packaging/alerts.yml"), R"(runbook: runbook\.md#(\w+))"),
            anchors);
  EXPECT_EQ(Matches(TextOf("tests/broker/host/alerts_test.yml"), R"re(alertname="(\w+)")re"),
            alerts);
}

TEST_F(Monitoring, ABrokerThatIsRecoveringIsLiveAndNotReady) {
  EXPECT_EQ(HttpGet(port_.address(), "/readyz").status, 200);
  broker_.Stop();
  // Opening the index blocks on this pipe for as long as the test likes.
  const std::string current = broker_.data_dir() / "index" / "CURRENT";
  std::filesystem::remove(current);
  ASSERT_EQ(::mkfifo(current.c_str(), 0600), 0);
  const Process recovering({BinaryPath("escrow-broker"), "--data-dir", broker_.data_dir(),
                            "--listen", "127.0.0.1:0", "--metrics-listen", port_.address()});
  EXPECT_TRUE(WaitUntil([&] { return HttpGet(port_.address(), "/healthz").status == 200; }));
  EXPECT_EQ(HttpGet(port_.address(), "/readyz").status, 503);
  EXPECT_TRUE(Shows("ready 0"));
  EXPECT_EQ(recovering.out(), "");
}

TEST_F(Monitoring, ItsPortIsItsOwnAndTakesNeitherBodiesNorEndlessHeaders) {
  const TempDir other;
  const ProcessResult second =
      RunProcess({BinaryPath("escrow-broker"), "--data-dir", other.path(), "--listen",
                  "127.0.0.1:0", "--metrics-listen", port_.address()});
  EXPECT_EQ(second.exit_code, 1);
  EXPECT_THAT(second.err, HasSubstr("--metrics-listen"));
  EXPECT_EQ(httplib::Client("http://" + port_.address()).Post("/metrics")->status, 405);
  EXPECT_EQ(HttpGet(port_.address(), "/other").status, 404);
  httplib::Headers many;
  for (int i = 0; i < 20; ++i) many.emplace("Padding", std::string(1000, '.'));
  const httplib::Result padded = httplib::Client("http://" + port_.address()).Get("/healthz", many);
  EXPECT_TRUE(!padded || padded->status == 400);
  EXPECT_EQ(HttpGet(port_.address(), "/healthz").status, 200);
}

}  // namespace
}  // namespace escrow::testing
