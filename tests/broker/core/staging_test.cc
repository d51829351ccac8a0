#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class StagingTest : public BrokerTest {
 protected:
  void SetUp() override {
    BrokerTest::SetUp();
    producer = Register("shop");
  }

  static std::string Out(const std::string& body, const std::string& topic = "out") {
    return absl::Substitute("messages { topic: '$1' body: '$0' } ", body, topic);
  }
  static std::string AckOf(const v1::Delivery& delivery) {
    return "receipts: '" + delivery.receipt() + "' ";
  }
  v1::Reply Stage(const std::string& id, int before, const std::string& rest) {
    return Call("stage { id: '$0' staged_before: $1 $2 }", id, before, rest);
  }
  std::string Begin(const std::string& operations) {
    std::string id = producer.NextId();
    EXPECT_THAT(Stage(id, 0, operations), IsAccepted());
    return id;
  }
  v1::Delivery Receive(const std::string& body) {
    Send(body);
    return Pull().at(0);
  }
  Producer Instance(const std::string& resumed = "") {
    const SessionId session = Connect();
    last_registration = Call(
        session, "register_producer { group: 'shop' transactional_id: 'one' producer_id: '$0' }",
        resumed);
    return {session, last_registration.register_producer().producer_id()};
  }

  Producer producer;
  v1::Reply last_registration;
};

TEST_F(StagingTest, PartsForManyTopicsAndAnAckCommitAsOneThroughRetentionAndRestarts) {
  const std::string id = Begin(AckOf(Receive("in")));
  Stage(id, 1, Out("a") + Out("b", "other"));
  OutliveTheLog();
  EXPECT_THAT(Stage(id, 1, Out("a") + Out("b", "other")), IsAccepted());
  Advance(45s);
  EXPECT_THAT(Pull(), IsEmpty());
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_OPEN);
  EXPECT_EQ(Info(id).acks(), 1);
  for (const bool repeated : {false, true}) {
    const v1::DecideResponse decided = Stage(id, 3, Out("c") + "then: COMMIT").stage().decided();
    EXPECT_EQ(decided.repeated(), repeated);
    EXPECT_THAT(decided.placements(), SizeIs(3));
  }
  Restart();
  Advance(1h);
  EXPECT_THAT(Drain("g", "out"), ElementsAre("a", "c"));
  EXPECT_EQ(Call("read { topic: 'out' }").read().deliveries(1).stored().part(), 2);
  EXPECT_THAT(Drain(), IsEmpty());
}

TEST_F(StagingTest, ThreeAcksAndFiveSendsHappenAllOrNoneWhicheverWriteFails) {
  for (std::uint64_t failing = 0; failing < 8; ++failing) {
    std::string acks;
    for (const char* body : {"1", "2", "3"}) acks += AckOf(Receive(body));
    const std::string id = producer.NextId();
    disk.FailAfter(failing);
    for (const std::string& part :
         {"staged_before: 0 " + acks + Out("a"), "staged_before: 4 " + Out("b") + Out("c", "other"),
          "staged_before: 6 then: COMMIT " + Out("d") + Out("e", "other")}) {
      Post(admin, absl::Substitute("stage { id: '$0' $1 }", id, part));
      Settle();
    }
    Restart();
    Advance(2min);
    const std::size_t sent = Drain("g", "out").size() + Drain("g", "other").size();
    const std::size_t returned = Drain().size();
    EXPECT_EQ(std::pair(sent, returned), (failing < 6 ? std::pair(0UL, 3UL) : std::pair(5UL, 0UL)))
        << failing;
  }
}

TEST_F(StagingTest, NoSubsetCommits) {
  const std::string id = Begin(Out("a"));
  EXPECT_THAT(Stage(id, 2, Out("c") + "then: COMMIT"),
              IsRefused(v1::Error::INCOMPLETE, "counts on 2"));
  EXPECT_THAT(Call("decide { id: '$0' outcome: OUTCOME_COMMIT operations: 2 }", id),
              IsRefused(v1::Error::INCOMPLETE, "has 1"));
  EXPECT_THAT(Commit(id), IsRefused(v1::Error::INCOMPLETE, "is open"));
  EXPECT_THAT(Call("force_decision { id: '$0' outcome: OUTCOME_COMMIT }", id),
              IsRefused(v1::Error::INCOMPLETE, "is open"));
  Stage(id, 1, Out("b"));
  EXPECT_THAT(Stage(id, 0, Out("a") + "then: COMMIT"), IsRefused(v1::Error::INCOMPLETE, "has 2"));
  EXPECT_THAT(Call("decide { id: '$0' outcome: OUTCOME_COMMIT operations: 2 }", id), IsAccepted());
}

TEST_F(StagingTest, AHangingTransactionBlocksNobodyAndALateSendOpensNothing) {
  Begin(Out("hanging"));
  std::string finished;
  for (int i = 0; i < 1000; ++i) finished = Begin(Out("x") + "then: COMMIT");
  EXPECT_THAT(Drain("g", "out"), SizeIs(1000));
  EXPECT_THAT(Stage(finished, 1, Out("late")), IsRefused(v1::Error::CONFLICT, "committed"));
  EXPECT_EQ(Call("get_status {}").get_status().undecided(), 1);
}

TEST_F(StagingTest, ADelayedCommitLeavesTheNextTransactionAlone) {
  const std::string first = Begin(Out("first"));
  Stage(first, 1, "then: COMMIT");
  const std::string second = Begin(Out("second"));
  EXPECT_TRUE(Stage(first, 1, "then: COMMIT").stage().decided().repeated());
  EXPECT_EQ(Info(second).state(), v1::TRANSACTION_STATE_PENDING);
}

TEST_F(StagingTest, OfTwoConsumersThatGotAMessageOnlyOneCommits) {
  const v1::Delivery slow = Receive("in");
  Advance(30s);
  const v1::Delivery second = Pull().at(0);
  const auto try_commit = [&](const v1::Delivery& delivery) {
    return Stage(producer.NextId(), 0, AckOf(delivery) + Out("result") + "then: COMMIT");
  };
  EXPECT_THAT(try_commit(slow), IsRefused(v1::Error::LEASE_LOST, "delivered again"));
  EXPECT_THAT(try_commit(second), IsAccepted());
  EXPECT_THAT(try_commit(slow), IsRefused(v1::Error::LEASE_LOST, "acknowledged"));
  EXPECT_THAT(Drain("g", "out"), SizeIs(1));
}

TEST_F(StagingTest, ARollbackGivesMessagesBackOrKeepsThemLeased) {
  const v1::Delivery first = Receive("in");
  std::string id = Begin(AckOf(first) + Out("never"));
  EXPECT_THAT(Call("ack { $0 }", AckOf(first)).ack().refusals(), SizeIs(1));
  Call("decide { id: '$0' outcome: OUTCOME_ROLLBACK keep_leases: true }", id);
  EXPECT_THAT(Pull(), IsEmpty());
  id = Begin(AckOf(first));
  const std::uint64_t waiting = Post(admin, "pull { group: 'g' topic: 't' wait_ms: 9000 }");
  Rollback(id);
  EXPECT_EQ(replies[waiting].pull().deliveries(0).attempt(), 2);
  EXPECT_THAT(Drain("g", "out"), IsEmpty());
}

TEST_F(StagingTest, SilenceOrALostConnectionRollsBackWhatIsOpen) {
  const std::string silent = Begin(Out("a") + "wait_ms: 1000");
  Advance(999ms);
  Stage(silent, 1, Out("b") + "wait_ms: 1000");
  Restart();
  Advance(999ms);
  EXPECT_EQ(Info(silent).state(), v1::TRANSACTION_STATE_PENDING);
  Advance(1ms);
  EXPECT_THAT(Stage(silent, 2, "then: COMMIT"), IsRefused(v1::Error::CONFLICT, "timed out"));

  producer = Register("shop");
  const std::string lost = Begin(Out("c"));
  const std::string prepared = Begin(Out("d") + "then: PREPARE");
  Disconnect(producer.session);
  EXPECT_THAT(Stage(lost, 1, Out("e")), IsRefused(v1::Error::CONFLICT, "connection was lost"));
  EXPECT_EQ(Info(prepared).state(), v1::TRANSACTION_STATE_PENDING);
}

TEST_F(StagingTest, APreparedOneIsCheckedOnceForTheWhole) {
  const std::string id = Begin(AckOf(Receive("in")) + Out("a"));
  Advance(30s);
  EXPECT_THAT(TakeChecks(producer), IsEmpty());
  Stage(id, 2, Out("b") + "then: PREPARE");
  EXPECT_THAT(Stage(id, 3, Out("c")), IsRefused(v1::Error::INVALID_ARGUMENT, "is prepared"));
  Advance(6s);
  const std::vector<v1::Check> checks = TakeChecks(producer);
  ASSERT_THAT(checks, SizeIs(1));
  EXPECT_THAT(checks[0].messages(), SizeIs(2));
  Answer(producer, id, v1::OUTCOME_COMMIT);
  EXPECT_THAT(Drain("g", "out"), ElementsAre("a", "b"));
  EXPECT_EQ(Call("get_topic { name: 't' }").get_topic().groups(0).lag(), 0);
}

TEST_F(StagingTest, ANewInstanceFencesTheOldForGood) {
  producer = Instance();
  const Producer old = producer;
  const std::string committed = Begin(Out("kept") + "then: COMMIT");
  const std::string open = Begin(AckOf(Receive("in")) + Out("zombie"));
  const std::uint64_t waiting = Post(old.session, "pull { group: 'g' topic: 't' wait_ms: 9000 }");
  const Producer successor = Instance();
  EXPECT_THAT(replies[waiting].pull().deliveries(), IsEmpty());
  EXPECT_THAT(Call(old.session, "pull { group: 'g' topic: 't' }"),
              IsRefused(v1::Error::FENCED, "one"));
  EXPECT_THAT(Drain(), ElementsAre("in"));
  EXPECT_THAT(Stage(open, 2, "then: COMMIT"), IsRefused(v1::Error::FENCED, ""));
  EXPECT_THAT(Stage(committed, 0, Out("kept") + "then: COMMIT"), IsAccepted());

  OutliveTheLog();
  Instance(successor.id);
  EXPECT_THAT(last_registration, IsAccepted());
  EXPECT_THAT(Stage(producer.NextId(), 0, Out("x")), IsRefused(v1::Error::FENCED, ""));
  for (const core::Millis absence : {0h, 2h}) {
    Advance(absence);
    Instance(old.id);
    EXPECT_THAT(last_registration, IsRefused(v1::Error::FENCED, ""));
  }
}

TEST_F(StagingTest, AMessageMarkedForRollbackComesExactlyWhenItsSiblingDoesNot) {
  const std::string pair =
      Out("confirm") + "messages { topic: 'out' body: 'cancel' on_rollback: true } ";
  EXPECT_TRUE(Stage(Begin(pair), 2, "then: COMMIT").stage().decided().placements(1).dropped());
  EXPECT_TRUE(Rollback(Begin(pair)).decide().placements(0).dropped());
  Begin(pair);
  Advance(1min);
  store.rows.clear();
  Restart();
  EXPECT_THAT(Drain("g", "out"), ElementsAre("confirm", "cancel", "cancel"));
  EXPECT_THAT(Call("send { $0 }", pair),
              IsRefused(v1::Error::INVALID_ARGUMENT, "never rolled back"));
}

TEST_F(StagingTest, ADeadLetterWhoseAckIsStagedIsNotRedriven) {
  Call("nack { $0 dead_letter: true }", AckOf(Receive("in")));
  const std::string id = Begin(AckOf(Pull("g", "%DLQ%g").at(0)));
  EXPECT_EQ(Call("redrive { group: 'g' offsets: 0 }").redrive().count(), 0);
  Rollback(id);
  EXPECT_EQ(Call("redrive { group: 'g' offsets: 0 }").redrive().count(), 1);
}

TEST_F(StagingTest, TheLimitOnOperationsLeavesTheTransactionAsItWas) {
  options.core.max_operations = 2;
  Restart();
  const std::string id = Begin(Out("a"));
  EXPECT_THAT(Stage(id, 1, Out("b") + Out("c")),
              IsRefused(v1::Error::LIMIT_REACHED, "--max-operations"));
  EXPECT_THAT(Stage(id, 1, Out("b") + "then: COMMIT"), IsAccepted());
}

}  // namespace
}  // namespace escrow::testing
