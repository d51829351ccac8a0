// The order of turns, the counts, the tables and the page, with contenders whose figures are
// given.
#include <sstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/temp_dir.h"
#include "tools/bench/compare/output/page.h"
#include "tools/bench/compare/output/tables.h"
#include "tools/bench/compare/rounds.h"

namespace escrow::bench {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Gives its rates in turn, each with the `extra` figures.
class Scripted final : public Contender {
 public:
  Scripted(std::string name, std::vector<std::string>& turns)
      : name_(std::move(name)), turns_(turns) {}

  Label label() const override { return {name_, name_, "is scripted.", is_limit}; }
  bool Takes(const Workload& /*workload*/) const override { return true; }
  absl::StatusOr<std::string> Start() override { return ""; }
  std::vector<Variant> VariantsFor(const Workload& /*workload*/) const override { return variants; }
  double Merit(const Report& trial) const override {
    return merit_of_rate * Contender::Merit(trial);
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& variant,
                                 std::chrono::milliseconds duration) override {
    last_duration = duration;
    turns_.push_back(name_ + " " + workload.name + variant.text);
    Report report{.figures = extra};
    report.AddRate(rates.at(taken_++ % rates.size()), std::chrono::seconds(1));
    return report;
  }

  std::vector<std::uint64_t> rates = {1000};
  std::vector<Report::Figure> extra;
  std::vector<Variant> variants = {Variant()};
  double merit_of_rate = 1;
  bool is_limit = false;
  std::chrono::milliseconds last_duration{};

 private:
  const std::string name_;
  std::vector<std::string>& turns_;
  std::size_t taken_ = 0;
};

class CompareResults : public ::testing::Test {
 protected:
  Scripted& Add(const std::string& name) {
    return static_cast<Scripted&>(
        *contenders_.emplace_back(std::make_unique<Scripted>(name, turns_)));
  }

  absl::StatusOr<Comparison> Play(std::vector<std::string> rows, std::uint32_t rounds = 3) {
    std::ostringstream progress;
    return RunRounds({.rows = std::move(rows), .rounds = rounds}, Table::kGeneral, contenders_,
                     progress);
  }

  std::string TableOf(const std::string& row) { return ComparisonTables(Play({row}).value()); }

  std::vector<std::string> turns_;
  std::vector<std::unique_ptr<Contender>> contenders_;
  Scripted& escrow_ = Add("escrow");
  Scripted& rabbitmq_ = Add("rabbitmq");
};

TEST_F(CompareResults, EachRoundGivesEveryContenderATurnOnEveryRow) {
  ASSERT_TRUE(Play({"1", "64", "rocketmq"}, 2).ok());
  EXPECT_THAT(turns_, ElementsAre("escrow 1", "rabbitmq 1", "escrow 64", "rabbitmq 64", "escrow 1",
                                  "rabbitmq 1", "escrow 64", "rabbitmq 64"));
}

TEST_F(CompareResults, APeerIsMeasuredInItsFastestVariantAndItsTrialsDoNotCount) {
  rabbitmq_.variants = {{1, "a"}, {2, "b"}, {3, "c"}};
  rabbitmq_.rates = {10, 30, 20, 25};
  const Comparison comparison = Play({"1"}, 1).value();
  EXPECT_EQ(turns_.back(), "rabbitmq 1b");
  EXPECT_EQ(comparison.RateOf(comparison.workloads.at(0), "rabbitmq")->most, 25);
}

TEST_F(CompareResults, OnlyABareLimitHasAShorterTurn) {
  Scripted& disk = Add("disk");
  disk.is_limit = true;
  ASSERT_TRUE(Play({"1"}, 1).ok());
  EXPECT_EQ(disk.last_duration, std::chrono::seconds(1));
  EXPECT_EQ(rabbitmq_.last_duration, std::chrono::seconds(2));
}

TEST_F(CompareResults, ACountThatDiffersFailsTheRun) {
  for (const std::string count : {"stored", "delivered"}) {
    rabbitmq_.extra = {{count, std::uint64_t{999}}};
    EXPECT_EQ(Play({"1"}).status().message(),
              "rabbitmq, 1 in flight: 1000 were committed, but 999 " + count);
  }
}

TEST_F(CompareResults, AFigureIsTheMedianWithItsRange) {
  escrow_.rates = {90'000, 8000, 1234};
  EXPECT_THAT(TableOf("64"),
              ContainsRegex(R"(64 in flight +\| 8,000 \(1,230 to 90,000\) \| 1,000 +\|)"));
}

TEST_F(CompareResults, EachRowIsAlsoGivenAsAMultipleOfRabbitMq) {
  escrow_.rates = {5200};
  Add("rocketmq").rates = {1400};
  EXPECT_THAT(ComparisonTables(Play({"64", "rocketmq"}).value()),
              HasSubstr("| 5.20; `rocketmq` 1.40 |"));
}

TEST_F(CompareResults, TheGuardIsComparedWithTheBetterOutboxOfEachFigure) {
  const auto script = [](Scripted& contender, std::uint64_t rate, double latency) {
    contender.rates = {rate};
    contender.extra = {{"delivery_p50_ms", latency}};
  };
  contenders_.clear();
  script(Add("guard"), 3000, 1);
  script(Add("guard-unawaited"), 9000, 0.5);
  script(Add("outbox-rate"), 2000, 40);
  script(Add("outbox-latency"), 1000, 4);
  std::ostringstream progress;
  const std::string table =
      OrdersTable(RunRounds({.rows = {"orders-1"}}, Table::kOrders, contenders_, progress).value());
  EXPECT_THAT(table, ContainsRegex(R"(\| 3,000 +\| 9,000 +\| 2,000 +\| 1,000 +\| 1.50 +\|)"));
  EXPECT_THAT(table, ContainsRegex(R"(\| 1.00 +\| 0.500 +\| 40.0 +\| 4.00 +\| 0.25 +\|)"));
}

TEST_F(CompareResults, APeerMayChooseItsVariantByAnotherMeritThanRate) {
  rabbitmq_.variants = {{1, "a"}, {2, "b"}, {3, "c"}};
  rabbitmq_.rates = {20, 10, 30, 25};
  rabbitmq_.merit_of_rate = -1;
  ASSERT_TRUE(Play({"1"}, 1).ok());
  EXPECT_EQ(turns_.back(), "rabbitmq 1b");
}

TEST_F(CompareResults, AFigureSaysIfTheLagGrewOrTheRateWasNotKept) {
  escrow_.extra = {{"lag_growing", true}};
  EXPECT_THAT(TableOf("consume"), HasSubstr("| 1,000; the lag grew |"));
  escrow_.extra = {{"delivery_p99_ms", 4.9}, {"rate_kept", false}};
  EXPECT_THAT(TableOf("rate"), HasSubstr("| 4.90; the rate was not kept |"));
  escrow_.extra = {{"delivery_p99_ms", 4.9}, {"rate_kept", true}};
  EXPECT_THAT(TableOf("rate"), ContainsRegex(R"(\| 4.90 +\|)"));
}

TEST_F(CompareResults, EachBlockOfThePageIsRewrittenByItself) {
  const testing::TempDir dir;
  const std::filesystem::path page = dir.path() / "page";
  testing::WriteFile(
      page,
      "before\n<!-- comparison: begin -->\nstale\n<!-- comparison: end -->\nbetween\n"
      "<!-- soak: begin -->\nkept\n<!-- soak: end -->\nafter\n");
  ASSERT_TRUE(WritePage(page, {.comparison = Play({"1"}).value()}).ok());
  const std::string first = testing::ReadFile(page);
  EXPECT_THAT(first, ::testing::StartsWith("before\n<!-- comparison: begin -->\n\n![A chart"));
  EXPECT_THAT(first, ::testing::Not(HasSubstr("stale")));

  ASSERT_TRUE(
      WritePage(page, {.soak = SoakResult{.duration = kFullSoak, .parts = {{1000, 450}}}}).ok());
  const std::string second = testing::ReadFile(page);
  ASSERT_THAT(first, ::testing::EndsWith(
                         "between\n<!-- soak: begin -->\nkept\n<!-- soak: end -->\nafter\n"));
  EXPECT_THAT(second, ::testing::StartsWith(first.substr(0, first.find("kept")) + "\n| By minute"));
  EXPECT_THAT(second, ::testing::EndsWith("<!-- soak: end -->\nafter\n"));
}

TEST_F(CompareResults, TheClassicRowsHaveTheirOwnRoundsAndBlock) {
  const CompareOptions options{.rounds = 1, .rocketmq_jars = "jars"};
  std::ostringstream progress;
  const Comparison classic = RunRounds(options, Table::kClassic, contenders_, progress).value();
  EXPECT_THAT(turns_, ElementsAre("escrow remoting", "rabbitmq remoting", "escrow java-1",
                                  "rabbitmq java-1", "escrow java-64", "rabbitmq java-64"));

  const testing::TempDir dir;
  const std::filesystem::path page = dir.path() / "page";
  const std::string general = "<!-- comparison: begin -->\nkept\n<!-- comparison: end -->\n";
  testing::WriteFile(page, general + "<!-- classic: begin -->\n<!-- classic: end -->\n");
  ASSERT_TRUE(WritePage(page, {.classic = classic}).ok());
  EXPECT_THAT(testing::ReadFile(page), ::testing::StartsWith(general));
  EXPECT_THAT(testing::ReadFile(page), HasSubstr("| Java, 64 threads, with a consumer | 1,000 "));
  EXPECT_FALSE(exists(dir.path() / "comparison.svg"));
}

}  // namespace
}  // namespace escrow::bench
