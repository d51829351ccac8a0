// What a running relay tells Prometheus.
#include <httplib.h>

#include <regex>

#include "tests/tools/escrowctl/relay/relay_fixture.h"

namespace escrow::testing {
namespace {

std::string ScrapeRelay(const ReservedPort& port) {
  httplib::Client client("http://" + port.address());
  client.set_read_timeout(kPatience);
  return client.Get("/metrics").value().body;
}

TEST_P(Relay, ItsMetricsShowABadRowAndABrokerThatIsAway) {
  const ReservedPort port;
  const Args args = RelayArgs({"--delete", "--poll", "10ms", "--metrics-listen", port.address()});
  const Process relay(CtlCommand(broker_.address(), args));
  ASSERT_TRUE(Says(relay, "Metrics are at"));
  const auto value_of = [&](const std::string& name, const std::string& more_labels = "") {
    const std::string sample = "\nescrow_relay_" + name + R"({source="/shop")" + more_labels + "} ";
    const std::string metrics = ScrapeRelay(port);
    return std::stod(metrics.substr(metrics.find(sample) + sample.size()));
  };
  EXPECT_THAT(Ctl(args), FailsWith(1, "--metrics-listen"));

  Sql("INSERT INTO outbox (id, aggregatetype, aggregateid) VALUES (1, 'no topic', 'bad')");
  Sql(Insert(2, 3));
  ASSERT_TRUE(WaitUntil([&] { return value_of("rows_sent_total") == 2; }));
  EXPECT_TRUE(WaitUntil([&] { return value_of("rows_stuck", R"(,cause="bad")") == 1; }));
  ASSERT_TRUE(WaitUntil([&] { return value_of("lag_seconds") > 0.5; }));
  const double lag = value_of("lag_seconds");
  Sql("DELETE FROM outbox");
  EXPECT_TRUE(WaitUntil([&] { return value_of("lag_seconds") < lag; }));
  EXPECT_EQ(value_of("errors_total"), 0);

  broker_.Kill();
  Sql(Insert(4, 4));
  EXPECT_TRUE(WaitUntil([&] { return value_of("failing") == 1 && value_of("errors_total") > 0; }));
  broker_.Start();
  EXPECT_TRUE(WaitUntil([&] { return value_of("failing") == 0; }));

  const std::string metrics = ScrapeRelay(port);
  EXPECT_EQ(RunProcess({"promtool", "check", "metrics"}, {.input = metrics}).exit_code, 0);
  const auto names_in = [](const std::string& text) {
    const std::regex name(R"(escrow_relay_\w+)");
    return std::set<std::string>(std::sregex_token_iterator(text.begin(), text.end(), name), {});
  };
  EXPECT_EQ(names_in(ReadFile(SourcePath("docs/relay.md"))), names_in(metrics));
  EXPECT_THAT(names_in(ReadFile(SourcePath("tools/packaging/alerts.yml"))),
              ::testing::IsSubsetOf(names_in(metrics)));
}

}  // namespace
}  // namespace escrow::testing
