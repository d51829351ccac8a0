#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "escrow/producer.h"
#include "tests/support/fault_proxy.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {
namespace {

TEST_F(Escrowctl, ListsAPendingHalfAndWhyItWaits) {
  const std::string id = SendHalf();

  const Json listed = CtlJson({"txn", "list"});
  ASSERT_EQ(listed.size(), 1);
  EXPECT_EQ(listed[0].at("id"), id);
  EXPECT_EQ(listed[0].at("state"), "pending");
  EXPECT_EQ(listed[0].at("group"), "shop");
  EXPECT_EQ(listed[0].at("topics"), Json::array({"orders"}));
  EXPECT_EQ(listed[0].at("checks"), 0);
  EXPECT_EQ(listed[0].at("wait_reason"), "producer");
  EXPECT_TRUE(listed[0].at("age_ms").is_number_integer());
  EXPECT_THAT(CtlText({"txn", "list"}),
              AllOf(ContainsRegex("^ID +STATE +GROUP +TOPICS +AGE +CHECKS +WHY\n"),
                    ContainsRegex(id + " +pending +shop +orders "),
                    HasSubstr(listed[0].at("why").get<std::string>().substr(0, 10))));
  EXPECT_THAT(ReceiveAll(), IsEmpty());
}

TEST_F(Escrowctl, FiltersTheListOfTransactions) {
  const std::string order = SendHalf("orders", "shop");
  const std::string refund = SendHalf("refunds", "support");
  const auto ids = [this](Args filter) {
    filter.insert(filter.begin(), {"txn", "list"});
    return Each(CtlJson(filter), "id");
  };
  EXPECT_THAT(ids({"--state", "pending"}), ElementsAre(order, refund));
  EXPECT_THAT(ids({"--state", "parked"}), IsEmpty());
  EXPECT_THAT(ids({"--topic", "refunds"}), ElementsAre(refund));
  EXPECT_THAT(ids({"--group", "shop"}), ElementsAre(order));
  EXPECT_THAT(ids({"--older-than", "1h"}), IsEmpty());
  EXPECT_THAT(Ctl({"txn", "list", "--older-than", "1h"}).err, HasSubstr("2 undecided"));
}

TEST_F(Escrowctl, ListFollowsPagesUpToItsLimit) {
  constexpr int kHalves = 2100;
  std::atomic<int> prepared = 0;
  auto producer = Producer::Connect({.brokers = {broker_.address()}, .group = "shop"}).value();
  for (int i = 0; i < kHalves; ++i) {
    const auto count = [&](const absl::StatusOr<Prepared>& half) { prepared += half.ok() ? 1 : 0; };
    ASSERT_TRUE(producer.PrepareAsync({.topic = "orders"}, count).ok());
  }
  ASSERT_TRUE(WaitUntil([&] { return prepared == kHalves; }));

  const std::vector<Json> all = Each(CtlJson({"txn", "list"}), "id");
  ASSERT_EQ(all.size(), kHalves);
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), kHalves);
  EXPECT_EQ(Each(CtlJson({"txn", "list", "--limit", "1001"}), "id"),
            std::vector(all.begin(), all.begin() + 1001));
  EXPECT_EQ(std::ranges::count(CtlText({"txn", "list"}), '\n'), 1 + kHalves);
  EXPECT_THAT(Ctl({"txn", "list", "--limit", "5"}).err, HasSubstr("2100 are undecided"));
}

TEST_F(Escrowctl, CommitReleasesTheHalfAndRecordsWhoAndWhy) {
  const std::string id = SendHalf();
  const Json committed = CtlJson({"txn", "commit", id, "--yes", "--reason", "found the order"});
  EXPECT_EQ(committed.at("repeated"), false);
  EXPECT_EQ(committed.at("placements"), Json::parse(R"([{"topic": "orders", "offset": 0}])"));
  EXPECT_THAT(Each(ReceiveAll(), "id"), ElementsAre(id));
  EXPECT_THAT(CtlJson({"txn", "list"}), IsEmpty());

  broker_.Kill();
  broker_.Start();
  const Json shown = CtlJson({"txn", "show", id});
  EXPECT_EQ(shown.at("state"), "committed");
  EXPECT_EQ(shown.at("decision").at("decider"), "operator");
  EXPECT_EQ(shown.at("decision").at("reason"), "found the order");
  EXPECT_THAT(shown.at("decision").at("by").get<std::string>(), HasSubstr("@"));
  EXPECT_THAT(Each(shown.at("messages"), "body"), ElementsAre("held"));
  EXPECT_THAT(Each(shown.at("history"), "kind"), ElementsAre("prepared", "committed"));
  EXPECT_THAT(CtlText({"txn", "show", id}),
              AllOf(ContainsRegex("State +committed"), ContainsRegex("Body +held"),
                    HasSubstr("orders at offset 0"), HasSubstr("found the order")));
}

TEST_F(Escrowctl, RepeatingADecisionSucceedsAndTheOppositeIsRefused) {
  const std::string id = SendHalf();
  EXPECT_EQ(CtlText({"txn", "rollback", id, "--yes"}), id + " is rolled back.\n");
  EXPECT_EQ(CtlText({"txn", "rollback", id, "--yes"}), id + " was already rolled back.\n");
  EXPECT_THAT(Ctl({"txn", "commit", id, "--yes"}), FailsWith(1, "rolled back"));
  EXPECT_THAT(Each(CtlJson({"txn", "show", id}).at("history"), "kind"),
              ElementsAre("prepared", "rolled_back", "refused"));
  EXPECT_THAT(CtlJson({"txn", "conflicts"}), IsEmpty());
  EXPECT_THAT(ReceiveAll(), IsEmpty());
}

TEST_F(Escrowctl, DecidingAsksFirstAndTakesOnlyYesForYes) {
  const std::string id = SendHalf();
  for (const char* answer : {"", "\n", "n\n", "yep\n"}) {
    EXPECT_THAT(Ctl({"txn", "commit", id}, answer), FailsWith(1, "--yes"));
    EXPECT_THAT(Ctl({"txn", "rollback", id}, answer), FailsWith(1, "[y/N]"));
  }
  EXPECT_EQ(CtlJson({"txn", "show", id}).at("state"), "pending");
  EXPECT_EQ(CtlJson({"txn", "commit", id}, "Y\n").at("state"), "committed");
}

TEST_F(Escrowctl, DecisionWhoseReplyIsLostIsCalledUnknown) {
  const std::string id = SendHalf();
  const TempDir dir;
  const std::string keyboard = dir.path() / "keyboard";
  ASSERT_EQ(::mkfifo(keyboard.c_str(), S_IRWXU), 0);
  FaultProxy proxy(broker_.address());
  Args commit = CtlCommand(proxy.address(), {"txn", "commit", id, "--timeout", "1m"});
  commit.insert(commit.begin(), {"sh", "-c", R"(exec "$@" <>"$0")", keyboard});
  const Process deciding(commit);
  ASSERT_TRUE(WaitUntil([&] { return deciding.err().ends_with("[y/N] "); }));

  proxy.DiscardReplies();
  WriteFile(keyboard, "y\n");
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"txn", "list"}).empty(); }));
  proxy.Cut();
  EXPECT_EQ(deciding.Wait(), 3);
  EXPECT_THAT(deciding.err(), HasSubstr("The outcome is unknown"));
}

TEST_F(Escrowctl, UnknownTransactionIsNotFound) {
  const std::string id = "0123456789abcdef-7";
  EXPECT_THAT(Ctl({"txn", "rollback", id, "--yes"}), FailsWith(1, id));
  EXPECT_THAT(Ctl({"txn", "commit", id, "--yes"}), FailsWith(1, id));
  EXPECT_THAT(Ctl({"txn", "check", id}), FailsWith(1, id));
  EXPECT_THAT(Ctl({"txn", "show", id, "--json"}), FailsWith(1, id));
  EXPECT_THAT(Ctl({"txn", "show", "nonsense"}), FailsWith(1, "nonsense"));
}

TEST_F(Escrowctl, CheckWaitsForAProducerWhoseAnswerSettlesIt) {
  const std::string id = SendHalf();
  EXPECT_EQ(CtlJson({"txn", "check", id}).at("checkers"), 0);
  EXPECT_EQ(CtlJson({"txn", "show", id}).at("wait_reason"), "no_checker");

  const auto producer = Producer::Connect({.brokers = {broker_.address()},
                                           .group = "shop",
                                           .on_check = [](const Check&) { return Commit(); }});
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"txn", "list"}).empty(); }));
  EXPECT_THAT(Each(CtlJson({"txn", "show", id}).at("history"), "kind"),
              ElementsAre("prepared", "check_requested", "checked", "committed"));
}

TEST_F(Escrowctl, ParkedTransactionShowsTheCheckersError) {
  ASSERT_EQ(broker_.Stop(), 0);
  broker_.Start({"--check-after", "1h", "--check-interval", "10ms", "--max-checks", "2"});
  const auto producer = Producer::Connect(
      {.brokers = {broker_.address()}, .group = "shop", .on_check = [](const Check&) {
         return Unknown("database \x1b is down");
       }});
  CtlText({"send", "orders", "held", "--half", "--group", "shop", "--check-after", "1ms"});

  Json parked;
  ASSERT_TRUE(WaitUntil([&] {
    parked = CtlJson({"txn", "list", "--state", "parked"});
    return !parked.empty();
  }));
  EXPECT_EQ(parked[0].at("state"), "parked");
  EXPECT_EQ(parked[0].at("checks"), 2);
  EXPECT_THAT(CtlText({"txn", "list"}), AllOf(HasSubstr("is down"), Not(HasSubstr("\x1b"))));
}

}  // namespace
}  // namespace escrow::testing
