// What attaching and dropping guards does to their producer, and to its checks.
#include "tests/sdk/guard/fixture.h"

namespace escrow::testing {
namespace {

using ScopeTest = DatabaseTest;

TEST_P(ScopeTest, AttachingAndDroppingAGuardKeepsTheStreamAndItsOpenTransactions) {
  std::string guarded;
  {
    Producer owner = NewProducer();
    Guard guard = NewGuard(owner);
    guarded = LeaveUnsettled(guard, "guarded", /*commit=*/true);
  }
  Producer producer = NewProducer({.brokers = {proxy.address()}});
  StagedTransaction open = producer.Begin();
  ASSERT_THAT(open.Send(Order("open")), Succeeds());
  ASSERT_THAT(open.Flush(), Succeeds());
  const auto checkers = [&] {
    return Ask(v1::Command::kListProducerGroups, v1::ListProducerGroupsRequest())
        .list_producer_groups()
        .groups(0)
        .checkers();
  };

  std::optional<Guard> guard = NewGuard(producer);
  ASSERT_TRUE(WaitForState(guarded, v1::TRANSACTION_STATE_COMMITTED));
  guard.reset();
  ASSERT_TRUE(WaitUntil([&] { return checkers() == 0; }));
  EXPECT_THAT(open.Commit(), Succeeds());
  EXPECT_THAT(Bodies(), ElementsAre("guarded", "open"));
  EXPECT_EQ(proxy.connections(), 1);
}

TEST_P(ScopeTest, GuardsOnDifferentDatabasesSpendOnlyTheirOwnChecks) {
  const TestDatabase other(GetParam());
  Producer neighbour = NewProducer();
  const Guard on_other =
      NewGuard(neighbour, {.connect = [&] { return OpenDatabase(other.url()); }});
  Producer owner = NewProducer();
  const std::string id = [&] {
    Guard guard = NewGuard(owner);
    return LeaveUnsettled(guard, "a", /*commit=*/true);
  }();
  ASSERT_THAT(owner.Close(), Succeeds());
  ASSERT_TRUE(WaitUntil(
      [&] { return Show(id).transaction().wait_reason() == v1::WAIT_REASON_NO_CHECKER; }));
  EXPECT_EQ(Show(id).transaction().checks(), 0);

  const Guard second = NewGuard(neighbour);
  ASSERT_TRUE(WaitForState(id, v1::TRANSACTION_STATE_COMMITTED));
  EXPECT_EQ(Show(id).transaction().checks(), 1);
}

// Nothing here depends on the kind of database.
ESCROW_TEST_ON(ScopeTest, Dialect::kSqlite);

}  // namespace
}  // namespace escrow::testing
