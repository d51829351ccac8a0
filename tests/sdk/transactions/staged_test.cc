#include <thread>

#include "common/status_macros.h"
#include "escrow/database_url.h"
#include "escrow/guard.h"
#include "tests/sdk/transactions/fixture.h"
#include "tests/support/database_server.h"

namespace escrow::testing {
namespace {

using StagedTest = WholeTest;

TEST_F(StagedTest, AHundredThousandOperationsCommitAsOneThroughTheBrokersDeath) {
  Feed("input");
  StagedTransaction txn = producer.Begin({.timeout = std::chrono::hours(1)});
  ASSERT_THAT(txn.Ack(NewConsumer().Pull("in").value().deliveries.at(0).receipt()), Succeeds());
  for (int i = 1; i < 100'000; ++i) {
    ASSERT_TRUE(txn.Send(Order(std::to_string(i))).ok());
    if (i != 5000) continue;
    broker.Kill();
    broker.Start();
  }
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_EQ(txn.Commit().value().placements.size(), 99'999);
  const Page last = NewConsumer().Read("orders", {.start = Start::Offset(99'998)}).value();
  EXPECT_EQ(last.deliveries.at(0).body(), "99999");
  EXPECT_THAT(txn.Send(Order("late")),
              FailsAs(ErrorKind::kInvalidArgument, "commit has been sent"));
}

TEST_F(StagedTest, AnErrorOrADroppedHandleRollsBackTheWhole) {
  StagedTransaction txn = producer.Begin();
  ASSERT_THAT(txn.Send(Order("a")), Succeeds());
  EXPECT_THAT(txn.Send({.body = "b"}), FailsAs(ErrorKind::kInvalidArgument, "topic"));
  EXPECT_THAT(txn.Commit(), FailsAs(ErrorKind::kInvalidArgument, "topic"));
  txn = producer.Begin({.timeout = std::chrono::hours(1)});
  ASSERT_THAT(txn.Send({.topic = "orders", .body = "undo", .on_rollback = true}), Succeeds());
  const std::string id = txn.id();
  txn = producer.Begin();
  ASSERT_TRUE(WaitForState(id, v1::TRANSACTION_STATE_ROLLED_BACK));
  EXPECT_THAT(Bodies(), ElementsAre("undo"));
}

TEST_F(StagedTest, APreparedOneIsSettledByTheCheckBack) {
  Producer checked = NewProducer({.on_check = [](const Check&) { return Commit(); }});
  StagedTransaction txn = checked.Begin();
  for (const char* body : {"a", "b"}) ASSERT_THAT(txn.Send(Order(body)), Succeeds());
  ASSERT_THAT(txn.Prepare(kCheckSoon), Succeeds());
  ASSERT_TRUE(WaitForState(txn.id(), v1::TRANSACTION_STATE_COMMITTED));
  EXPECT_THAT(Bodies(), ElementsAre("a", "b"));
}

TEST_F(StagedTest, ACommitWhoseReplyIsLostIsToldTheTruthEvenAfterFencing) {
  Producer old = NewProducer({.brokers = {proxy.address()}, .transactional_id = "one"});
  StagedTransaction txn = old.Begin();
  ASSERT_THAT(txn.Send(Order("a")), Succeeds());
  proxy.DiscardReplies();
  const std::jthread committer([&] { EXPECT_TRUE(txn.Commit().value().repeated); });
  EXPECT_TRUE(WaitUntil([&] { return Bodies().size() == 1; }));
  const Producer successor = NewProducer({.transactional_id = "one"});
  proxy.Cut();
  proxy.Heal();
}

TEST_F(StagedTest, RacingGuardedWritersArriveInTheOrderOfTheirRowLocks) {
  const TestDatabase database(Dialect::kPostgres);
  database.Query("CREATE TABLE counter AS SELECT 0 AS n");
  Guard guard = Guard::Attach(producer, {.connect = [&] { return OpenDatabase(database.url()); },
                                         .create_table = true,
                                         .release_wait = kPatience,
                                         .prepare_timeout = kPatience})
                    .value();
  const auto count_up = [&] {
    const auto db = database.Connect();
    const auto work = [&](Transaction& txn) -> absl::Status {
      ESCROW_ASSIGN_OR_RETURN(const SqlResult count,
                              db->Execute("UPDATE counter SET n = n + 1 RETURNING n"));
      return txn.Send({.topic = "orders", .body = *count.rows[0][0], .ordering_key = "n"});
    };
    for (int i = 0; i < 25; ++i) EXPECT_THAT(guard.Run(*db, work).status, Succeeds());
  };
  std::jthread rival(count_up);
  count_up();
  rival.join();
  std::vector<std::string> expected;
  while (expected.size() < 50) expected.push_back(std::to_string(expected.size() + 1));
  EXPECT_TRUE(WaitUntil([&] { return Bodies().size() == 50; }));
  EXPECT_EQ(Bodies(), expected);
}

}  // namespace
}  // namespace escrow::testing
