#include <future>

#include "escrow/testing.h"
#include "tests/sdk/xa/fixture.h"

namespace escrow::testing {
namespace {

using XaSessionTest = XaTest;

TEST_F(XaSessionTest, SendsAndAcksTakeEffectAtTheCommit) {
  XaSession session = NewSession();
  Forward(session, xid, "a");
  EXPECT_THAT(session.Recover().value(), IsEmpty());
  ASSERT_THAT(session.Prepare(xid), XaOk());
  EXPECT_THAT(session.Recover().value(), ElementsAre(xid));
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_THAT(Available(), IsEmpty());
  EXPECT_EQ(Unacknowledged(), 1);
  ASSERT_THAT(session.Commit(xid), XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("a"));
  EXPECT_EQ(Unacknowledged(), 0);
  EXPECT_THAT(session.Commit(xid), Gives(XaCode::kUnknownXid));
}

TEST_F(XaSessionTest, OnePhaseNeedsNoPrepare) {
  XaSession session = NewSession();
  Forward(session, xid, "a");
  EXPECT_THAT(session.Commit(xid), Gives(XaCode::kWrongState));
  ASSERT_THAT(session.Commit(xid, XaFlags::kOnePhase), XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("a"));
  EXPECT_EQ(Unacknowledged(), 0);
}

TEST_F(XaSessionTest, ARollbackDropsTheSendsAndGivesTheInputsBack) {
  XaSession session = NewSession();
  Forward(session, xid, "prepared");
  ASSERT_THAT(session.Prepare(xid), XaOk());
  Forward(session, other, "idle");
  EXPECT_THAT(session.Rollback(xid), XaOk());
  EXPECT_THAT(session.Rollback(other), XaOk());
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_THAT(Available(), UnorderedElementsAre("prepared", "idle"));
}

TEST_F(XaSessionTest, AFailedBranchCannotBePrepared) {
  XaSession session = NewSession();
  ASSERT_THAT(session.Start(xid), XaOk());
  ASSERT_THAT(session.Send(Order("never")), Succeeds());
  EXPECT_THAT(session.End(xid, XaFlags::kFail), XaOk());
  EXPECT_THAT(session.Prepare(xid), Gives(XaCode::kRolledBack));
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_F(XaSessionTest, ABranchThatGotNothingIsReadOnly) {
  XaSession session = NewSession();
  ASSERT_THAT(session.Start(xid), XaOk());
  EXPECT_THAT(session.Receive("in", kAtOnce).value().deliveries, IsEmpty());
  ASSERT_THAT(session.End(xid), XaOk());
  EXPECT_THAT(session.Prepare(xid), Gives(XaCode::kReadOnly));
  EXPECT_THAT(session.Recover().value(), IsEmpty());
}

TEST_F(XaSessionTest, TwoSessionsJoinInOneBranch) {
  XaSession first = NewSession();
  XaSession second = NewManager();
  ASSERT_THAT(first.Start(xid), XaOk());
  EXPECT_THAT(second.Start(xid), Gives(XaCode::kDuplicateXid));
  ASSERT_THAT(second.Start(xid, XaFlags::kJoin), XaOk());
  ASSERT_THAT(first.Send(Order("1")), Succeeds());
  ASSERT_THAT(second.SendBatch({Order("2"), Order("3")}), Succeeds());
  ASSERT_THAT(first.End(xid), XaOk());
  EXPECT_THAT(first.Prepare(xid), Gives(XaCode::kWrongState));
  ASSERT_THAT(second.End(xid), XaOk());
  ASSERT_THAT(first.Prepare(xid), XaOk());
  ASSERT_THAT(second.Commit(xid), XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("1", "2", "3"));
}

TEST_F(XaSessionTest, ASuspendedBranchMakesWayForAnother) {
  XaSession session = NewSession();
  ASSERT_THAT(session.Start(xid), XaOk());
  ASSERT_THAT(session.Send(Order("before")), Succeeds());
  EXPECT_THAT(session.Start(other), Gives(XaCode::kWrongState));
  ASSERT_THAT(session.End(xid, XaFlags::kSuspend), XaOk());
  EXPECT_THAT(session.Send(Order("nowhere")), FailsAs(ErrorKind::kInvalidArgument, "no active"));
  EXPECT_THAT(session.Receive("in"), FailsAs(ErrorKind::kInvalidArgument, "no active"));
  Forward(session, other, "between");
  ASSERT_THAT(session.Start(xid, XaFlags::kResume), XaOk());
  ASSERT_THAT(session.Commit(other, XaFlags::kOnePhase), XaOk());
  ASSERT_THAT(session.Send(Order("after")), Succeeds());
  ASSERT_THAT(session.End(xid), XaOk());
  ASSERT_THAT(session.Commit(xid, XaFlags::kOnePhase), XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("between", "before", "after"));
}

TEST_F(XaSessionTest, RefusalsLeaveTheActiveBranchAsItWas) {
  XaSession session = NewSession();
  EXPECT_THAT(session.Start({1, "", ""}), Gives(XaCode::kInvalid));
  EXPECT_THAT(session.Start({1, std::string(32 << 20, 'x'), ""}), Gives(XaCode::kInvalid));
  ASSERT_THAT(session.Start(xid), XaOk());
  EXPECT_THAT(session.Rollback(other), Gives(XaCode::kUnknownXid));
  EXPECT_THAT(session.End(other), Gives(XaCode::kUnknownXid));
  EXPECT_THAT(session.End(xid, XaFlags::kJoin), Gives(XaCode::kInvalid));
  EXPECT_THAT(session.Rollback(xid), Gives(XaCode::kWrongState));
  EXPECT_THAT(session.SendBatch({Order("never"), {.topic = "no spaces"}}),
              FailsAs(ErrorKind::kInvalidArgument, "no spaces"));
  EXPECT_EQ(session.active_branch(), xid);
  ASSERT_THAT(session.Send(Order("kept")), Succeeds());
  ASSERT_THAT(session.End(xid), XaOk());
  ASSERT_THAT(session.Commit(xid, XaFlags::kOnePhase), XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("kept"));
}

TEST_F(XaSessionTest, ABranchTimesOutAndItsSessionGoesOn) {
  XaSession session = NewSession();
  EXPECT_THAT(session.SetTimeout(std::chrono::hours(25)),
              FailsAs(ErrorKind::kInvalidArgument, "timeout"));
  ASSERT_THAT(session.SetTimeout(std::chrono::milliseconds(20)), Succeeds());
  ASSERT_THAT(session.Start(xid), XaOk());
  ASSERT_TRUE(WaitForBranch(xid, v1::BRANCH_STATE_ROLLBACK_ONLY));
  Feed("a");
  EXPECT_THAT(session.Send(Order("late")), FailsAs(ErrorKind::kConflict, "timed out"));
  EXPECT_THAT(session.Receive("in"), FailsAs(ErrorKind::kConflict, "timed out"));
  EXPECT_THAT(session.End(xid), Gives(XaCode::kRolledBackTimedOut));

  ASSERT_THAT(session.Start(other), XaOk());
  ASSERT_TRUE(WaitForBranch(other, v1::BRANCH_STATE_ROLLBACK_ONLY));
  EXPECT_THAT(session.Rollback(other), XaOk());
  EXPECT_EQ(session.active_branch(), std::nullopt);
  EXPECT_THAT(Available(), ElementsAre("a"));
}

TEST_F(XaSessionTest, WorkInABranchThatAnotherSessionRolledBackIsAConflict) {
  XaSession session = NewSession();
  XaSession manager = NewManager();
  ASSERT_THAT(session.Start(xid), XaOk());
  ASSERT_THAT(manager.Start(xid, XaFlags::kJoin), XaOk());
  ASSERT_THAT(manager.End(xid, XaFlags::kFail), XaOk());
  EXPECT_EQ(ConflictOf(session.Send(Order("never"))).value().decider, Decision::Decider::kManager);
  ASSERT_THAT(manager.Rollback(xid), XaOk());
  EXPECT_THAT(session.Send(Order("never")), FailsAs(ErrorKind::kConflict, xid.name()));
  EXPECT_THAT(session.End(xid), Gives(XaCode::kUnknownXid));
  EXPECT_THAT(session.Start(other), XaOk());
}

TEST_F(XaSessionTest, AWaitingReceiveHoldsUpNoCallAndEndsWithItsBranch) {
  XaSession session = NewSession();
  Forward(session, other, "a");
  ASSERT_THAT(session.Start(xid), XaOk());
  auto received = std::async(std::launch::async, [&] {
    return session.Receive("orders-in-vain", {.wait = std::chrono::minutes(5)});
  });
  ASSERT_TRUE(WaitUntil([&] {
    return Ask(v1::Command::kListGroups, v1::ListGroupsRequest()).list_groups().groups_size() == 2;
  }));
  EXPECT_THAT(session.Prepare(other), XaOk());
  EXPECT_THAT(session.Recover().value(), ElementsAre(other));
  EXPECT_THAT(session.Commit(other), XaOk());
  EXPECT_THAT(session.End(xid), XaOk());
  ASSERT_EQ(received.wait_for(kPatience), std::future_status::ready);
  EXPECT_THAT(received.get(), FailsAs(ErrorKind::kInvalidArgument, "no active"));
}

TEST_F(XaSessionTest, ThreadsOfAManagerSettleBranchesThroughOneSession) {
  XaSession session = NewSession();
  std::vector<std::future<void>> settling;
  for (int number = 0; number < 16; ++number) {
    const Xid branch{1, std::to_string(number), ""};
    ASSERT_THAT(session.Start(branch), XaOk());
    ASSERT_THAT(session.Send(Order(branch.global_id)), Succeeds());
    ASSERT_THAT(session.End(branch), XaOk());
    settling.push_back(std::async(std::launch::async, [&session, branch] {
      EXPECT_THAT(session.Prepare(branch), XaOk());
      EXPECT_THAT(session.Commit(branch), XaOk());
    }));
  }
  settling.clear();
  EXPECT_THAT(Bodies(), SizeIs(16));
}

TEST_F(XaSessionTest, AConsumersDeliveryCanBeTakenIntoABranchOnce) {
  Feed("a");
  const Receipt receipt = NewConsumer().Pull("in").value().deliveries.at(0).receipt();
  XaSession session = NewSession();
  XaSession rival = NewSession();
  ASSERT_THAT(session.Start(xid), XaOk());
  ASSERT_THAT(rival.Start(other), XaOk());
  ASSERT_THAT(session.Ack({&receipt, 1}), Succeeds());
  EXPECT_THAT(rival.Ack({&receipt, 1}), FailsAs(ErrorKind::kLeaseLost, ""));
  ASSERT_THAT(session.End(xid), XaOk());
  ASSERT_THAT(session.Commit(xid, XaFlags::kOnePhase), XaOk());
  EXPECT_EQ(Unacknowledged(), 0);
}

TEST_F(XaSessionTest, HeuristicOutcomesAreReportedUntilTheyAreForgotten) {
  XaSession session = NewSession();
  Forward(session, xid, "committed");
  Forward(session, other, "rolled back");
  ASSERT_THAT(session.Prepare(xid), XaOk());
  ASSERT_THAT(session.Prepare(other), XaOk());
  EXPECT_THAT(session.Forget(xid), Gives(XaCode::kWrongState));
  Force(xid, v1::ForceBranchRequest::COMMIT);
  Force(other, v1::ForceBranchRequest::ROLLBACK);
  broker.Kill();
  broker.Start();

  const XaResult contested = session.Rollback(xid);
  EXPECT_THAT(contested, Gives(XaCode::kHeuristicCommit));
  EXPECT_THAT(contested.detail, HasSubstr("on-call"));
  EXPECT_THAT(session.Commit(other), Gives(XaCode::kHeuristicRollback));
  EXPECT_THAT(session.Recover().value(), UnorderedElementsAre(xid, other));
  EXPECT_THAT(session.Forget(xid), XaOk());
  EXPECT_THAT(session.Recover().value(), ElementsAre(other));
  EXPECT_THAT(Bodies(), ElementsAre("committed"));
  EXPECT_THAT(Available(), ElementsAre("rolled back"));
}

TEST(XaTestKitTest, BranchesRunAndTimeOutInProcess) {
  InProcessBroker broker;
  auto session =
      XaSession::Connect({.brokers = {"any:1"}, .group = "g", .connection = broker.connection()})
          .value();
  const Xid prepared{1, "prepared", ""};
  const Xid idle{1, "idle", ""};
  for (const Xid& branch : {prepared, idle}) {
    ASSERT_THAT(session.Start(branch), XaOk());
    ASSERT_THAT(session.Send({.topic = "orders", .body = branch.global_id}), Succeeds());
    ASSERT_THAT(session.End(branch), XaOk());
  }
  ASSERT_THAT(session.Prepare(prepared), XaOk());
  broker.Advance(std::chrono::minutes(2));
  EXPECT_THAT(session.Prepare(idle), Gives(XaCode::kRolledBackTimedOut));
  EXPECT_THAT(session.Commit(prepared), XaOk());
  ASSERT_THAT(broker.Messages("orders"), SizeIs(1));
  EXPECT_EQ(broker.Messages("orders")[0].body, "prepared");
}

}  // namespace
}  // namespace escrow::testing
