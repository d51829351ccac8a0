// Clients that, like RocketMQ's, name no producer group and do not say whether they have a checker.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

constexpr const char* kShopKey =
    "access_key: 'shop' producer_group: 'shop' owned_groups: 'rmq' "
    "grants { right: PRODUCE topics: '*' }";

class KeylessTest : public BrokerTest {
 protected:
  struct Client : Producer {
    int number = 0;
  };

  Client Join(int number, const std::string& principal = "") {
    const SessionId session = Connect(principal);
    EXPECT_THAT(Call(session,
                     "register_producer { group: 'rmq' max_checks_in_flight: 8 client: $0 "
                     "check_timeout_ms: 3000 client_name: 'client-$0' }",
                     number),
                IsAccepted());
    return {{session}, number};
  }

  std::string SendHalf(const Client& client, const std::string& body, const std::string& key = "") {
    const v1::Reply reply = Call(
        client.session,
        "prepare { group: 'rmq' client: $0 messages { topic: 't' body: '$1' ordering_key: '$2' } }",
        client.number, body, key);
    EXPECT_THAT(reply, IsAccepted());
    return reply.prepare().id();
  }

  // Its sender dies.
  std::string Orphan(const std::string& body, const std::string& key = "") {
    const Client sender = Join(1);
    std::string id = SendHalf(sender, body, key);
    Disconnect(sender.session);
    return id;
  }

  v1::Reply Say(const Client& client, const std::string& id, v1::Outcome outcome) {
    return Call(client.session,
                "decide { id: '$0' outcome: $1 group: 'rmq' client: $2 answers_check: true }", id,
                v1::Outcome_Name(outcome), client.number);
  }

  // Answers the checks that the client has, and those that follow at once. Gives their number.
  std::size_t SayToAll(const Client& client, v1::Outcome outcome) {
    std::size_t answered = 0;
    for (auto checks = TakeChecks(client); !checks.empty(); checks = TakeChecks(client)) {
      for (const v1::Check& check : checks)
        EXPECT_THAT(Say(client, check.id(), outcome), IsAccepted());
      answered += checks.size();
    }
    return answered;
  }

  // Another service says "roll back" to the first check.
  Client Disown() {
    Client stranger = Join(2);
    Advance(6s);
    EXPECT_GT(SayToAll(stranger, v1::OUTCOME_ROLLBACK), 0);
    return stranger;
  }

  bool IsPending(const std::string& id) {
    return Info(id).state() == v1::TRANSACTION_STATE_PENDING;
  }
};

TEST_F(KeylessTest, AnotherServicesRollbackLeavesTheHalfHiddenAndQuietUntilItsOwnCommits) {
  const std::string id = Orphan("paid");
  const Client stranger = Disown();
  const std::uint64_t bytes = LogBytes();
  Advance(30min);
  EXPECT_THAT(TakeChecks(stranger), IsEmpty());
  EXPECT_EQ(LogBytes(), bytes);
  EXPECT_THAT(Drain(), IsEmpty());
  EXPECT_EQ(Call("get_status {}").get_status().oldest_undecided_at_ms(), 0);
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_UNCONFIRMED_ROLLBACK);
  EXPECT_THAT(Info(id).why(), HasSubstr("client-2 answered \"roll back\""));
  EXPECT_THAT(Info(id).why(), HasSubstr("rolled back in 2d23h"));
  EXPECT_THAT(TakeChecks(Join(stranger.number)), IsEmpty()) << "a new stream is no new producer";

  EXPECT_EQ(SayToAll(Join(3), v1::OUTCOME_COMMIT), 1);
  EXPECT_THAT(Drain(), ElementsAre("paid"));
  EXPECT_THAT(Call("list_conflicts {}").list_conflicts().conflicts(), IsEmpty());
}

TEST_F(KeylessTest, EveryProducerIsAskedAndNoneSpendsACheck) {
  for (int i = 0; i < 30; ++i) Orphan("paid");
  const std::string id = Orphan("paid");
  Disown();
  const std::uint32_t checks = Info(id).checks();
  for (int number = 10; number < 50; ++number) {
    const Client passer_by = Join(number);
    ASSERT_EQ(SayToAll(passer_by, v1::OUTCOME_ROLLBACK), 31);
    if (number % 2 == 0) Disconnect(passer_by.session);
  }
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_UNCONFIRMED_ROLLBACK);
  EXPECT_EQ(Info(id).checks(), checks);
  EXPECT_EQ(SayToAll(Join(3), v1::OUTCOME_COMMIT), 31);
}

TEST_F(KeylessTest, ALoneServiceSettlesAfterTheGraceThroughRestartsAndCheckpoints) {
  const std::string id = Orphan("abandoned");
  Disown();
  Advance(24h);
  Restart();
  EXPECT_EQ(SayToAll(Join(2), v1::OUTCOME_ROLLBACK), 1);
  Advance(24h);
  OutliveTheLog();
  EXPECT_THAT(Info(id).why(), HasSubstr("client-2"));
  EXPECT_EQ(SayToAll(Join(3), v1::OUTCOME_ROLLBACK), 1);
  Advance(24h - 1ms);
  EXPECT_TRUE(IsPending(id));
  Advance(1ms);
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_ROLLED_BACK);
  EXPECT_THAT(Info(id).decision().reason(), HasSubstr("client-2"));
  EXPECT_THAT(Drain(), IsEmpty());
}

TEST_F(KeylessTest, OnlyTheSendersRollbackIsFinalAlsoAfterACheckpoint) {
  const std::string id = SendHalf(Join(1), "abandoned");
  OutliveTheLog();
  EXPECT_TRUE(
      Call("decide { id: '$0' outcome: OUTCOME_ROLLBACK client: 2 }", id).decide().unconfirmed())
      << "Go, C# and C++ do not mark their answers";
  EXPECT_TRUE(Answer(Register("rmq"), id, v1::OUTCOME_ROLLBACK).answer().unconfirmed());
  EXPECT_TRUE(Say(Join(3, kShopKey), id, v1::OUTCOME_ROLLBACK).decide().unconfirmed());
  EXPECT_TRUE(IsPending(id));
  EXPECT_FALSE(Say(Join(1), id, v1::OUTCOME_ROLLBACK).decide().unconfirmed());
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_ROLLED_BACK);
}

TEST_F(KeylessTest, AHalfWhoseSenderIsNotOnRecordHasAGraceToo) {
  const std::string id =
      Call("prepare { group: 'rmq' messages { topic: 't' body: 'paid' } }").prepare().id();
  Disown();
  EXPECT_TRUE(IsPending(id));
}

TEST_F(KeylessTest, AccessKeysOrAnOperatorCanVouchForAGroup) {
  const std::string verified = SendHalf(Join(1, kShopKey), "a");
  Say(Join(2, kShopKey), verified, v1::OUTCOME_ROLLBACK);
  EXPECT_EQ(Info(verified).state(), v1::TRANSACTION_STATE_ROLLED_BACK);

  const std::string keyless = Orphan("b");
  const char* configure =
      "configure_producer_group { group: 'rmq' settings { rollback_grace_ms: $0 } }";
  EXPECT_THAT(Call(configure, 2'592'000'001), IsRefused(v1::Error::INVALID_ARGUMENT, "30d"));
  EXPECT_THAT(Call(configure, 0), IsAccepted());
  Say(Join(3), keyless, v1::OUTCOME_ROLLBACK);
  EXPECT_EQ(Info(keyless).state(), v1::TRANSACTION_STATE_ROLLED_BACK);
}

TEST_F(KeylessTest, AGraceThatRanOutDuringAnOutageWaitsForTheProducersToReturn) {
  Orphan("paid");
  Disown();
  now.wall_ms += core::Millis(100h).count();
  Restart();
  SayToAll(Join(2), v1::OUTCOME_ROLLBACK);
  Advance(14min);
  EXPECT_EQ(SayToAll(Join(3), v1::OUTCOME_COMMIT), 1);
  EXPECT_THAT(Drain(), ElementsAre("paid"));
}

TEST_F(KeylessTest, AGraceDoesNotEndWhileChecksArePausedOrACheckerCannotTell) {
  options.core.rollback_grace = 1h;
  Restart();
  const std::string id = Orphan("paid");
  Disown();
  Call("set_pause { checks: true }");
  Advance(2h);
  const Client restarted = Join(3);
  Commit(SendHalf(restarted, "shows that it has a checker"));
  Call("set_pause { checks: false }");
  Advance(2h);
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_PARKED);
  Say(restarted, id, v1::OUTCOME_ROLLBACK);
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_UNCONFIRMED_ROLLBACK);
  Advance(1min);
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_ROLLED_BACK);
}

TEST_F(KeylessTest, AnOrderingKeyKeepsItsOrderThroughTheGraceAndItsAgeIsReported) {
  const std::string id = Orphan("first", "k");
  Disown();
  Call("send { messages { topic: 't' body: 'second' ordering_key: 'k' } }");
  Send("other");
  EXPECT_THAT(Drain(), ElementsAre("other"));
  EXPECT_EQ(Call("get_status {}").get_status().oldest_undecided_at_ms(), Info(id).prepared_at_ms());
  SayToAll(Join(3), v1::OUTCOME_COMMIT);
  EXPECT_THAT(Drain(), ElementsAre("first", "second"));
}

TEST_F(KeylessTest, ProducersWithoutACheckerSpendNoCheckAndKeepNothingFromSettling) {
  options.core.rollback_grace = 1h;
  Restart();
  const std::array plain{Join(10), Join(11)};
  const std::string paid = Orphan("paid");
  const std::string abandoned = Orphan("abandoned");
  const std::uint64_t bytes = LogBytes();
  for (int minute = 0; minute < 30; ++minute) {
    Advance(1min);
    ASSERT_EQ(Info(paid).wait_reason(), v1::WAIT_REASON_NO_CHECKER);
  }
  EXPECT_EQ(Info(paid).checks(), 0);
  EXPECT_THAT(Info(paid).why(), HasSubstr("has shown that it has a checker"));
  EXPECT_EQ(LogBytes(), bytes);
  EXPECT_LT(TakeChecks(plain[0]).size() + TakeChecks(plain[1]).size(), 2 * 35) << "they back off";

  const Client restarted = Join(2);
  Advance(3s - 1ms);
  EXPECT_THAT(TakeChecks(restarted), SizeIs(2));
  Say(restarted, paid, v1::OUTCOME_COMMIT);
  Say(restarted, abandoned, v1::OUTCOME_ROLLBACK);
  Advance(1h);
  EXPECT_EQ(Info(abandoned).state(), v1::TRANSACTION_STATE_ROLLED_BACK);
  EXPECT_THAT(Drain(), ElementsAre("paid"));
}

TEST_F(KeylessTest, ASilentSenderGetsAllItsChecksBesideProducersWithoutAChecker) {
  Join(10);
  const Client sender = Join(1);
  Join(11);
  const std::string id = SendHalf(sender, "slow");
  Advance(12min);
  EXPECT_TRUE(IsPending(id));
  Advance(2min);
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_PARKED);
  EXPECT_GE(TakeChecks(sender).size(), 15);
}

TEST_F(KeylessTest, AProducerThatWasSilentAtFirstIsAskedAgain) {
  Orphan("paid");
  Disown();
  const Client restarted = Join(3);
  Advance(10min);
  TakeChecks(restarted);
  Advance(63s);
  EXPECT_GE(SayToAll(restarted, v1::OUTCOME_COMMIT), 1);
  EXPECT_THAT(Drain(), ElementsAre("paid"));
}

}  // namespace
}  // namespace escrow::testing
