// Pruning the inbox's table, and messages that come after their keys may have gone.
#include "escrow/inbox.h"
#include "escrow/tcc.h"
#include "escrow/tcc_participant.h"
#include "sdk-common/src/sql/key_table.h"
#include "tests/sdk/guard/fixture.h"

namespace escrow::testing {
namespace {

class InboxPruningTest : public DatabaseTest {
 protected:
  using Time = std::chrono::system_clock::time_point;
  static constexpr const char* kTable = "escrow_inbox";

  InboxPruningTest() { EXPECT_THAT(inbox.CreateTable(*db), Succeeds()); }

  static Time DaysAgo(int days) {
    return std::chrono::system_clock::now() - std::chrono::days(days);
  }
  void AddKeysOf(int days_ago, const std::string& prefix, int count = 1) const {
    AddKeys(kTable, prefix, count, sdk::UnixMillis(DaysAgo(days_ago)));
  }
  void AgeKeys(int days) const {
    database.Query("UPDATE escrow_inbox SET at_ms = ? WHERE id NOT LIKE '#%'",
                   {std::to_string(sdk::UnixMillis(DaysAgo(days)))});
  }

  // "ran", "repeated", or the error.
  std::string Handle(const Delivery& delivery, const Inbox& through) const {
    bool ran = false;
    const Outcome outcome = through.Run(*db, delivery, [&] {
      ran = true;
      return absl::OkStatus();
    });
    EXPECT_EQ(ran, outcome.committed() && !outcome.repeated);
    if (!outcome.committed()) return outcome.status.ToString();
    return ran ? "ran" : "repeated";
  }
  std::string Handle(const Delivery& delivery) const { return Handle(delivery, inbox); }

  // Handles new messages until a step of pruning has moved the cursor.
  void HandleUntilAStep(Time released_at) {
    const std::string cursor = "SELECT id FROM escrow_inbox WHERE id LIKE '#cursor %'";
    const auto before = db->Execute(cursor).value().rows;
    ASSERT_TRUE(WaitUntil([&] {
      for (int i = 0; i < 16 && db->Execute(cursor).value().rows == before; ++i) {
        EXPECT_EQ(Handle(Released("z-" + std::to_string(++handled), released_at)), "ran");
      }
      return db->Execute(cursor).value().rows != before;
    }));
  }

  const Inbox inbox{{.group = "billing"}};
  int handled = 0;
};

TEST_P(InboxPruningTest, PrunesItsOwnGroupsOldKeys) {
  AddKeysOf(40, "billing orders p-", 300);
  AddKeysOf(40, "billing refunds p-");
  AddKeysOf(20, "billing orders q-");
  AddKeysOf(40, "billing-eu orders p-");
  EXPECT_EQ(inbox.Prune(*db).value(), 301);
  EXPECT_THAT(database.Query("SELECT id FROM escrow_inbox WHERE id NOT LIKE '#%' ORDER BY id"),
              ElementsAre("billing orders q-1000", "billing-eu orders p-1000"));
}

// The keys are written out as release 0.1 made them.
TEST_P(InboxPruningTest, HandlingMessagesPrunesTheirTopicAPageAtATime) {
  AddKeysOf(20, "billing orders a-", 200);
  AddKeysOf(40, "billing orders b-", 200);
  AddKeysOf(40, "billing refunds b-");
  EXPECT_EQ(Handle(Released("a-1000", DaysAgo(20))), "repeated");
  HandleUntilAStep(DaysAgo(0));
  EXPECT_EQ(CountKeys(kTable, "billing orders b-"), 400 - 256);
  HandleUntilAStep(DaysAgo(0));
  EXPECT_EQ(CountKeys(kTable, "billing orders b-"), 0);
  EXPECT_EQ(CountKeys(kTable, "billing orders a-"), 200);
  EXPECT_EQ(CountKeys(kTable, "billing refunds"), 1);
  EXPECT_THAT(Handle(Released("b-1000", DaysAgo(40))), HasSubstr("may have been handled"));
}

TEST_P(InboxPruningTest, AGroupThatLagsByMoreThanTheHorizonLosesNothingOfItsBacklog) {
  AddKeysOf(90, "billing orders a-", 100);
  AddKeysOf(40, "billing orders b-", 200);
  HandleUntilAStep(DaysAgo(45));
  EXPECT_EQ(CountKeys(kTable, "billing orders a-"), 0);
  EXPECT_EQ(CountKeys(kTable, "billing orders b-"), 200);
  EXPECT_EQ(Handle(Released("c-1", DaysAgo(45))), "ran");
}

TEST_P(InboxPruningTest, AMessageThatMayHaveLostItsKeyIsRefusedUnlessTheOptionsDecide) {
  AddKeysOf(40, "billing orders p-", 3);
  ASSERT_EQ(inbox.Prune(*db).value(), 3);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(
        inbox.Run(*db, Released("p-1000", DaysAgo(40)), [] { return absl::OkStatus(); }).status,
        FailsAs(ErrorKind::kTooLate, "if_pruned"));
  }
  const Inbox longer({.group = "billing", .horizon = std::chrono::days(365)});
  EXPECT_THAT(Handle(Released("p-1000", DaysAgo(40)), longer), HasSubstr("if_pruned"));
  EXPECT_EQ(Handle(Released("p-1001", DaysAgo(40)),
                   Inbox({.group = "billing", .if_pruned = IfPruned::kRun})),
            "ran");
  EXPECT_EQ(Handle(Released("p-1002", DaysAgo(40)),
                   Inbox({.group = "billing", .if_pruned = IfPruned::kSkip})),
            "repeated");

  EXPECT_EQ(Handle(Released("q-1", DaysAgo(35))), "ran");
  EXPECT_EQ(Handle(Released("p-1000", DaysAgo(40)), Inbox({.group = "shipping"})), "ran");
}

TEST_P(InboxPruningTest, AnOldDeadLetterWhoseWorkFailedRunsOnceWhenRedriven) {
  const auto fail = [] { return absl::InternalError("a bug"); };
  const Delivery letter = Released("p-1", DaysAgo(50));
  const Delivery mended_in_time = Released("p-2", DaysAgo(50));
  EXPECT_THAT(inbox.Run(*db, letter, fail), IsNotDone("a bug"));
  EXPECT_THAT(inbox.Run(*db, mended_in_time, fail), IsNotDone("a bug"));
  EXPECT_EQ(Handle(mended_in_time), "ran");
  AgeKeys(40);
  ASSERT_EQ(inbox.Prune(*db).value(), 1);

  EXPECT_THAT(Handle(mended_in_time), HasSubstr("may have been handled"));
  EXPECT_THAT(inbox.Run(*db, letter, fail), IsNotDone("a bug"));
  EXPECT_EQ(Handle(letter), "ran");
  EXPECT_EQ(Handle(letter), "repeated");
  EXPECT_EQ(CountKeys(kTable, "#failed"), 0);
}

TEST_P(InboxPruningTest, ATryIsPrunedOnlyTogetherWithItsEnding) {
  const TccParticipant participant(inbox);
  const auto nothing = [] { return absl::OkStatus(); };
  const auto cancel = [&](const std::string& branch) {
    StoredMessage ending;
    ending.properties = {{kTccStepProperty, kTccCancel}, {kTccBranchProperty, branch}};
    const auto free = [&] { return Insert(*db, branch); };
    EXPECT_THAT(participant.Finish(*db, Delivery({.message = ending}), {.cancel = free}),
                IsCommitted());
  };
  ASSERT_THAT(participant.Try(*db, "ended", nothing), IsCommitted());
  ASSERT_THAT(participant.Try(*db, "open", nothing), IsCommitted());
  cancel("ended");
  AgeKeys(40);
  ASSERT_THAT(inbox.Prune(*db), Succeeds());
  EXPECT_THAT(database.Query("SELECT id FROM escrow_inbox"), ElementsAre("billing #try open"));
  cancel("ended");
  cancel("open");
  EXPECT_THAT(Orders(), ElementsAre("ended", "open"));
}

TEST_P(InboxPruningTest, FinishingBranchesPrunesTheOldEndedOnes) {
  AddKeysOf(40, "billing #try a-", 3);
  AddKeysOf(40, "billing #cancel a-", 2);
  ASSERT_TRUE(WaitUntil([&] {
    StoredMessage ending;
    ending.properties = {{kTccStepProperty, kTccCancel},
                         {kTccBranchProperty, "z-" + std::to_string(++handled)}};
    const Delivery delivery({.message = ending, .released_at = DaysAgo(0)});
    EXPECT_THAT(TccParticipant(inbox).Finish(*db, delivery, {}), IsCommitted());
    return CountKeys(kTable, "billing #cancel a-") == 0;
  }));
  EXPECT_EQ(CountKeys(kTable, "billing #try a-"), 1);
}

ESCROW_TEST_ON_EACH_DATABASE(InboxPruningTest);

using RedeliveryAfterPruningTest = InboxPruningTest;

TEST_P(RedeliveryAfterPruningTest, NeitherARedriveNorAReplayTakesEffectTwice) {
  const Inbox forgetful({.group = "billing", .horizon = std::chrono::seconds(1)});
  const auto operate = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {BinaryPath("escrowctl"), "--broker", broker.address()});
    const ProcessResult result = RunProcess(words);
    EXPECT_EQ(result.exit_code, 0) << result;
  };
  ASSERT_THAT(NewProducer().Send(Order("a")), Succeeds());
  Consumer consumer = NewConsumer();
  const auto pull = [&] {
    return consumer.Pull("orders", {.wait = kPatience}).value().deliveries.at(0);
  };
  const Delivery first = pull();
  operate({"group", "set", "billing", "--max-attempts", "1"});
  EXPECT_EQ(Handle(first, forgetful), "ran");
  ASSERT_THAT(consumer.Nack(first.receipt()), Succeeds());
  ASSERT_TRUE(WaitUntil([&] { return forgetful.Prune(*db).value() == 1; }));

  operate({"dlq", "redrive", "billing", "--yes"});
  EXPECT_THAT(Handle(pull(), forgetful), HasSubstr("may have been handled"));
  EXPECT_THAT(Handle(consumer.Read("orders").value().deliveries.at(0), forgetful),
              HasSubstr("may have been handled"));
}

ESCROW_TEST_ON(RedeliveryAfterPruningTest, Dialect::kSqlite);

using ServerInboxPruningTest = InboxPruningTest;

TEST_P(ServerInboxPruningTest, AFrozenInstanceThatWasPruningHoldsUpNoHandler) {
  AddKeysOf(40, "billing orders a-", 600);
  HandleUntilAStep(DaysAgo(0));
  for (const std::string note : {"#cursor billing orders a-1255", "#pruned billing orders"}) {
    AgeKeys(35);
    const std::unique_ptr<Database> frozen = database.Connect();
    ASSERT_THAT(frozen->Begin(Isolation::kReadCommitted), Succeeds());
    ASSERT_EQ(frozen->Execute("SELECT id FROM escrow_inbox WHERE id = ? FOR UPDATE", {note})
                  .value()
                  .rows.size(),
              1);
    // The message that had a turn has one again.
    database.Query("DELETE FROM escrow_inbox WHERE id LIKE 'billing orders z-%'");
    EXPECT_EQ(Handle(Released("z-" + std::to_string(handled), DaysAgo(0))), "ran");
    EXPECT_EQ(CountKeys(kTable, "billing orders a-"), 600 - 256);
    ASSERT_THAT(frozen->Rollback(), Succeeds());
  }
}

ESCROW_TEST_ON(ServerInboxPruningTest, Dialect::kPostgres, Dialect::kMySql);

}  // namespace
}  // namespace escrow::testing
