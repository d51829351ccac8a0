// Attaching a guard, and what it answers.
#include <thread>

#include "tests/sdk/guard/fixture.h"

namespace escrow::testing {
namespace {

using AttachTest = DatabaseTest;

TEST_P(AttachTest, NamesWhatIsWrong) {
  Producer producer = NewProducer();
  const Connector connect = [&] { return OpenDatabase(database.url()); };
  const auto complaint = [&](const GuardOptions& options) {
    return std::string(Guard::Attach(producer, options).status().message());
  };
  EXPECT_THAT(complaint({}), HasSubstr("`connect` is empty"));
  EXPECT_THAT(complaint({.connect = connect}), HasSubstr("create_table"));
  EXPECT_THAT(complaint({.connect = connect, .table = "t; DROP TABLE orders"}), HasSubstr("A-Z"));
  EXPECT_THAT(complaint({.connect = connect, .max_connections = 0}), HasSubstr("max_connections"));
  EXPECT_THAT(complaint({.connect = connect, .horizon = {}}), HasSubstr("horizon"));
  EXPECT_THAT(complaint({.connect = []() -> OpenedDatabase { throw std::runtime_error("boom"); }}),
              HasSubstr("boom"));
  const Guard guard = NewGuard(producer);
  EXPECT_THAT(complaint({.connect = connect}), HasSubstr("already"));
}

TEST_P(AttachTest, InstancesThatStartTogetherAgreeOnTheDatabasesId) {
  const auto start = [&] {
    Producer producer = NewProducer();
    const std::unique_ptr<Database> own = database.Connect();
    Guard guard = NewGuard(producer, {.lock_timeout = kPatience});
    EXPECT_THAT(guard.Run(*own, [](Transaction&) { return absl::OkStatus(); }), IsCommitted());
  };
  {
    const std::array instances = {std::jthread(start), std::jthread(start), std::jthread(start)};
  }
  EXPECT_EQ(database.Query("SELECT id FROM escrow_guard WHERE id LIKE '#database%'").size(), 1);
}

TEST_P(AttachTest, AProducerIsAskedOnlyWhileItHasAGuard) {
  Producer producer = NewProducer();
  std::optional<Guard> guard = NewGuard(producer);
  // Its checks end "unknown", so it stays pending and shows whether anyone could be asked.
  const std::string id = LeaveUnsettled(*guard, "a", /*commit=*/true);
  database.Query("DELETE FROM escrow_guard");
  CheckNow(id);
  ASSERT_TRUE(WaitForUnknown(id, "wrong database"));
  guard.reset();
  EXPECT_TRUE(WaitUntil(
      [&] { return Show(id).transaction().wait_reason() == v1::WAIT_REASON_NO_CHECKER; }));
}

TEST_P(AttachTest, AGuardedHalfNeverReachesOnCheck) {
  Producer naive = NewProducer({.on_check = [](const Check&) { return Rollback(); }});
  std::string id;
  {
    Producer owner = NewProducer();
    Guard guard = NewGuard(owner);
    id = LeaveUnsettled(guard, "a", /*commit=*/true);
  }
  ASSERT_TRUE(WaitUntil(
      [&] { return Show(id).transaction().wait_reason() == v1::WAIT_REASON_NO_CHECKER; }));
  const Guard late = NewGuard(naive);
  EXPECT_TRUE(WaitForBodies({"a"}));
  const std::string plain = naive.Prepare(Order("b"), kCheckSoon).value().id();
  EXPECT_TRUE(WaitForState(plain, v1::TRANSACTION_STATE_ROLLED_BACK));
}

ESCROW_TEST_ON_EACH_DATABASE(AttachTest);

using CheckTest = GuardedTest;

TEST_P(CheckTest, WaitsForTheOpenTransactionAndFollowsIt) {
  Producer other = NewProducer({.group = "patient"});
  Guard patient = NewGuard(other, {.lock_timeout = kPatience});
  for (const bool commit : {false, true}) {
    ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
    const std::string id = patient.Join(*db, Place(*db, "a")).value().id();
    CheckNow(id);
    ASSERT_TRUE(WaitUntil([&] { return Show(id).transaction().checks() > 0; }));
    ASSERT_THAT(commit ? db->Commit() : db->Rollback(), Succeeds());
    EXPECT_TRUE(WaitForState(
        id, commit ? v1::TRANSACTION_STATE_COMMITTED : v1::TRANSACTION_STATE_ROLLED_BACK));
  }
  EXPECT_EQ(GuardedIds().size(), 1);
}

TEST_P(CheckTest, AnEmptiedTableAnswersUnknown) {
  const std::string id = LeaveUnsettled(guard, "a", /*commit=*/true);
  database.Query("DELETE FROM escrow_guard");
  CheckNow(id);
  EXPECT_TRUE(WaitForUnknown(id, "wrong database"));
}

// As when the broker is restored from an old backup: the half is pending and its id is gone.
TEST_P(CheckTest, AHalfOlderThanTheHorizonAnswersUnknown) {
  constexpr std::chrono::seconds kHorizon(1);
  Producer other = NewProducer({.group = "forgetful"});
  Guard forgetful = NewGuard(other, {.horizon = kHorizon});
  const std::string by_own_horizon = LeaveUnsettled(forgetful, "a", /*commit=*/false);
  const std::string by_anothers = LeaveUnsettled(guard, "b", /*commit=*/false);
  const auto old_at = std::chrono::system_clock::now() + kHorizon + std::chrono::milliseconds(5);
  ASSERT_TRUE(WaitUntil([&] { return std::chrono::system_clock::now() > old_at; }));

  CheckNow(by_own_horizon);
  EXPECT_TRUE(WaitForUnknown(by_own_horizon, "horizon"));
  ASSERT_THAT(forgetful.Prune(), Succeeds());
  CheckNow(by_anothers);
  EXPECT_TRUE(WaitForUnknown(by_anothers, "horizon"));
}

ESCROW_TEST_ON_EACH_DATABASE(CheckTest);

}  // namespace
}  // namespace escrow::testing
