#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class EventTest : public BrokerTest {
 protected:
  static std::string Event(const std::string& body, const std::string& source = "s",
                           const std::string& id = "1", const std::string& topic = "t") {
    return absl::Substitute(
        "messages { topic: '$3' body: '$0' ordering_key: 'k' event { source: '$1' id: '$2' type: "
        "'x' } }",
        body, source, id, topic);
  }
  bool IsDropped(const std::string& event) {
    return Call("send { $0 }", event).send().placements(0).duplicate();
  }
  std::string Stage(const std::string& events) {
    return Call("prepare { group: 'shop' $0 }", events).prepare().id();
  }
};

TEST_F(EventTest, ASecondEventIsDroppedAcrossRestartsUntilTheWindowEnds) {
  EXPECT_FALSE(IsDropped(Event("first")));
  store.rows.clear();
  Restart();
  Advance(23h);
  EXPECT_TRUE(IsDropped(Event("second")));
  Advance(1h);
  EXPECT_FALSE(IsDropped(Event("third")));
  EXPECT_THAT(Drain(), ElementsAre("first", "third"));
}

TEST_F(EventTest, TheIdentityIsTopicSourceAndId) {
  for (const std::string& event :
       {Event("", "s", "12"), Event("", "s1", "2"), Event("", "s", "12", "u")}) {
    EXPECT_FALSE(IsDropped(event)) << event;
  }
}

TEST_F(EventTest, OfPendingTwinsTheFirstToCommitWinsAndARollbackUsesNothingUp) {
  Rollback(Stage(Event("rolled back")));
  const std::string loser = Stage(Event("loser") + Event("sibling", "s", "2"));
  const std::string winner = Stage(Event("winner"));
  OutliveTheLog();
  EXPECT_FALSE(Commit(winner).decide().placements(0).duplicate());
  for (int repeat = 0; repeat < 2; ++repeat)
    EXPECT_TRUE(Commit(loser).decide().placements(0).duplicate());
  Restart();
  EXPECT_THAT(Drain(), ElementsAre("sibling", "winner"));
}

TEST_F(EventTest, TwinsInOneRequestAndIncompleteEvents) {
  EXPECT_TRUE(Call("send { $0 $0 }", Event("twin")).send().placements(1).duplicate());
  EXPECT_THAT(Drain(), ElementsAre("twin"));
  EXPECT_THAT(Call("send { $0 }", Event("", "")), IsRefused(v1::Error::INVALID_ARGUMENT, "source"));
}

using GuardedTest = BrokerTest;

TEST_F(GuardedTest, OnlyAGuardedTransactionIsCheckedAsSoonAsItsProducerIsGone) {
  Producer owner = Register("shop");
  const Producer colleague = Register("shop");
  const std::string plain = Prepare(owner, "plain");
  const std::string guarded = owner.NextId();
  Call(owner.session, "prepare { id: '$0' guard: 'db-1' messages { topic: 't' } }", guarded);
  Disconnect(owner.session);
  const std::vector<v1::Check> checks = TakeChecks(colleague);
  ASSERT_THAT(checks, SizeIs(1));
  EXPECT_EQ(checks[0].id(), guarded);
  EXPECT_EQ(checks[0].messages(0).guard(), "db-1");
  Commit(guarded);
  EXPECT_THAT(
      Call("find_undecided { ids: ['$0', '$1', 'junk'] }", plain, guarded).find_undecided().ids(),
      ElementsAre(plain));
}

TEST_F(EventTest, EventsWhoseFingerprintsDifferAreNoDuplicates) {
  for (const char* fingerprint : {"0", "7", "8", "7"}) {
    Call(
        "send { messages { topic: 't' body: '$0' "
        "event { source: 's' id: '1' type: 'x' fingerprint: $0 } } }",
        fingerprint);
  }
  EXPECT_THAT(Drain(), ElementsAre("0", "7", "8"));
}

}  // namespace
}  // namespace escrow::testing
