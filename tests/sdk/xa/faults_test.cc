#include <future>

#include "tests/sdk/xa/fixture.h"

namespace escrow::testing {
namespace {

class XaFaultTest : public XaTest {
 protected:
  // For sessions that are to give up.
  static constexpr std::chrono::seconds kShortWait{3};

  // Lets the call take effect, and has the session repeat it on a new connection.
  template <typename Work, typename Condition>
  auto LoseReply(Work call, Condition has_landed) {
    proxy.DiscardReplies();
    auto result = std::async(std::launch::async, call);
    proxy.RefuseConnections();
    EXPECT_TRUE(WaitUntil(has_landed));
    proxy.Cut();
    proxy.Heal();
    return result.get();
  }

  // The same across a kill -9 of the broker.
  template <typename Work, typename Condition>
  auto LoseReplyInCrash(Work call, Condition has_landed) {
    return LoseReply(call, [&] {
      if (!has_landed()) return false;
      broker.Kill();
      broker.Start();
      return true;
    });
  }
};

TEST_F(XaFaultTest, AnotherConnectionFinishesPreparedBranchesAfterACrash) {
  {
    XaSession session = NewSession();
    Forward(session, xid, "committed");
    Forward(session, other, "rolled back");
    ASSERT_THAT(session.Prepare(xid), XaOk());
    ASSERT_THAT(session.Prepare(other), XaOk());
  }
  broker.Kill();
  broker.Start();
  XaSession manager = NewManager();
  EXPECT_THAT(manager.Recover().value(), UnorderedElementsAre(xid, other));
  EXPECT_THAT(Available(), IsEmpty());
  EXPECT_THAT(manager.Commit(xid), XaOk());
  EXPECT_THAT(manager.Rollback(other), XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("committed"));
  EXPECT_THAT(Available(), ElementsAre("rolled back"));
}

TEST_F(XaFaultTest, ABranchWhoseRepliesAreLostInCrashesHoldsEachMessageOnce) {
  XaSession session = NewSession();
  const auto is = [&](v1::BranchState state) {
    return [this, state] { return Branch(xid).state() == state; };
  };
  ASSERT_THAT(LoseReplyInCrash([&] { return session.Start(xid); }, is(v1::BRANCH_STATE_ACTIVE)),
              XaOk());
  ASSERT_THAT(LoseReplyInCrash([&] { return session.Send(Order("once")); },
                               [&] { return Branch(xid).messages() == 1; }),
              Succeeds());
  ASSERT_THAT(LoseReplyInCrash([&] { return session.End(xid); }, is(v1::BRANCH_STATE_IDLE)),
              XaOk());
  ASSERT_THAT(LoseReplyInCrash([&] { return session.Commit(xid, XaFlags::kOnePhase); },
                               [&] { return !Bodies().empty(); }),
              XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("once"));
}

TEST_F(XaFaultTest, APrepareAndACommitWhoseRepliesAreLostStillSucceed) {
  XaSession session = NewSession();
  Forward(session, xid, "a");
  ASSERT_THAT(LoseReply([&] { return session.Prepare(xid); },
                        [&] { return Branch(xid).state() == v1::BRANCH_STATE_PREPARED; }),
              XaOk());
  EXPECT_THAT(LoseReply([&] { return session.Commit(xid); }, [&] { return !Bodies().empty(); }),
              XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("a"));
}

TEST_F(XaFaultTest, ALostConnectionRollsTheActiveBranchBack) {
  Feed("a");
  XaSession session = NewSession();
  ASSERT_THAT(session.Start(xid), XaOk());
  ASSERT_THAT(session.Receive("in").value().deliveries, SizeIs(1));
  proxy.RefuseConnections();
  proxy.Cut();
  ASSERT_TRUE(WaitForBranch(xid, v1::BRANCH_STATE_ROLLBACK_ONLY));
  proxy.Heal();
  EXPECT_THAT(session.Send(Order("never")), FailsAs(ErrorKind::kConflict, ""));
  EXPECT_THAT(session.End(xid), Gives(XaCode::kRolledBackConnectionLost));
  EXPECT_THAT(Available(), ElementsAre("a"));
  EXPECT_THAT(session.Start(other), XaOk());
}

TEST_F(XaFaultTest, ASendThatWasNeverConfirmedIsNeverCommitted) {
  XaSession session = NewSession(kShortWait);
  ASSERT_THAT(session.Start(xid), XaOk());
  proxy.HoldReplies();
  EXPECT_THAT(session.Send(Order("in doubt")), FailsAs(ErrorKind::kConflict, "did not confirm"));
  ASSERT_TRUE(WaitUntil([&] { return Branch(xid).messages() == 1; }));
  proxy.Heal();
  EXPECT_THAT(session.Send(Order("more")), FailsAs(ErrorKind::kConflict, "did not confirm"));
  EXPECT_THAT(session.End(xid), Gives(XaCode::kRolledBackConnectionLost));
  EXPECT_TRUE(session.Commit(xid, XaFlags::kOnePhase).rolled_back());
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_F(XaFaultTest, AStartThatWasNeverConfirmedCanBeRolledBack) {
  XaSession session = NewSession(kShortWait);
  proxy.HoldReplies();
  EXPECT_THAT(session.Start(xid), Gives(XaCode::kUnavailable));
  proxy.Heal();
  EXPECT_EQ(session.active_branch(), std::nullopt);
  EXPECT_THAT(session.Rollback(xid), XaOk());
}

TEST_F(XaFaultTest, AMessageThatWentToAnotherConsumerIsNotHandedOut) {
  for (const char* body : {"a", "b", "c"}) Feed(body);
  XaSession session = NewSession();
  ASSERT_THAT(session.Start(xid), XaOk());
  proxy.HoldReplies();
  auto received = std::async(std::launch::async, [&] {
    return session.Receive("in", {.lease = std::chrono::milliseconds(1)});
  });
  ASSERT_TRUE(WaitUntil([&] {
    return Ask(v1::Command::kListGroups, v1::ListGroupsRequest()).list_groups().groups_size() == 1;
  }));
  const Delivery taken = NewConsumer().Pull("in", {.max_messages = 1}).value().deliveries.at(0);
  ASSERT_EQ(taken.attempt(), 2);
  proxy.Heal();

  const Pulled pulled = received.get().value();
  ASSERT_THAT(pulled.deliveries, SizeIs(2));
  for (const Delivery& input : pulled.deliveries) EXPECT_NE(input.body(), taken.body());
  ASSERT_THAT(session.End(xid), XaOk());
  EXPECT_EQ(Branch(xid).acks(), 2);
}

TEST_F(XaFaultTest, ABrokerThatIsDownIsAPassingFailure) {
  XaSession session = NewSession(kShortWait);
  Forward(session, xid, "a");
  ASSERT_THAT(session.Prepare(xid), XaOk());
  broker.Kill();
  auto recovered = std::async(std::launch::async, [&] { return session.Recover(); });
  const XaResult failed = session.Commit(xid);
  EXPECT_THAT(failed, Gives(XaCode::kUnavailable));
  EXPECT_THAT(failed.detail, HasSubstr(proxy.address()));
  EXPECT_FALSE(recovered.get().ok());
  broker.Start();
  ASSERT_TRUE(WaitUntil([&] { return session.Recover().ok(); }));
  EXPECT_THAT(session.Commit(xid), XaOk());
  EXPECT_THAT(Bodies(), ElementsAre("a"));
}

}  // namespace
}  // namespace escrow::testing
