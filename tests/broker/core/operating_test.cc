// Finding, counting, resending, settings for one producer group, and the audit trail.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

using ::testing::Pair;

class OperatingTest : public BrokerTest {
 protected:
  std::string PrepareWithKey(Producer& producer, const std::string& key) {
    std::string id = producer.NextId();
    EXPECT_THAT(
        Call("prepare { id: '$0' messages { topic: 't' body: '$0' keys: ['other', '$1'] } }", id,
             key),
        IsAccepted());
    Advance(1ms);
    return id;
  }

  std::vector<std::pair<std::string, v1::TransactionState>> Find(const std::string& key) {
    std::vector<std::pair<std::string, v1::TransactionState>> found;
    std::string token;
    do {
      const v1::Reply reply =
          Call("find_transactions { key: '$0' page_size: 2 page_token: '$1' }", key, token);
      EXPECT_THAT(reply, IsAccepted());
      for (const auto& info : reply.find_transactions().transactions())
        found.emplace_back(info.id(), info.state());
      token = reply.find_transactions().next_page_token();
    } while (!token.empty());
    return found;
  }

  std::vector<std::string> Trail() {
    std::vector<std::string> lines;
    const v1::Reply reply = Call("list_audit {}");
    for (const v1::AuditEntry& entry : reply.list_audit().entries()) {
      lines.push_back(absl::Substitute("$0: $1 $2 x$3 ($4)", entry.by(), entry.action(),
                                       entry.targets(0), entry.count(), entry.reason()));
    }
    return lines;
  }
};

TEST_F(OperatingTest, ABusinessKeyFindsItsTransactionsNewestFirstADayAndARestartLater) {
  Producer producer = Register("shop", 0);
  const std::string committed = PrepareWithKey(producer, "order-17");
  const std::string rolled_back = PrepareWithKey(producer, "order-17");
  PrepareWithKey(producer, "order-170");
  const std::string pending = PrepareWithKey(producer, "order-17");
  Commit(committed);
  Rollback(rolled_back);
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(Find("order-17"), ElementsAre(Pair(pending, v1::TRANSACTION_STATE_PENDING),
                                              Pair(rolled_back, v1::TRANSACTION_STATE_ROLLED_BACK),
                                              Pair(committed, v1::TRANSACTION_STATE_COMMITTED)));
    Advance(24h);
    Restart();
  }
  EXPECT_THAT(Find("order-1"), IsEmpty());
  EXPECT_THAT(Call("find_transactions { key: 'k' page_token: 'x' }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, "page token"));
}

TEST_F(OperatingTest, AKeyFollowsItsMessageWhenRetentionMovesIt) {
  Producer producer = Register("shop", 0);
  const std::string pending = PrepareWithKey(producer, "k");
  Rollback(PrepareWithKey(producer, "k"));
  OutliveTheLog();
  EXPECT_THAT(Find("k"), ElementsAre(Pair(pending, v1::TRANSACTION_STATE_PENDING)));
}

TEST_F(OperatingTest, TheIdThatAnotherProtocolGaveIsAKeyToo) {
  const std::string id =
      Call("send { messages { topic: 't' origin { message_id: '01AB' } } }").send().id();
  EXPECT_THAT(Find("01AB"), ElementsAre(Pair(id, v1::TRANSACTION_STATE_COMMITTED)));
}

TEST_F(OperatingTest, UndecidedTransactionsAreCountedByGroupAndReason) {
  Producer shop = Register("shop", 0);
  Producer bank = Register("bank");
  const std::string oldest = Prepare(shop, "a");
  Advance(1s);
  Prepare(shop, "b");
  Prepare(bank, "c");
  Advance(6s);
  Prepare(shop, "d");
  const v1::CountTransactionsResponse counted = Call("count_transactions {}").count_transactions();
  std::vector<std::string> rows;
  for (const auto& count : counted.counts()) {
    rows.push_back(absl::Substitute(
        "$0 $1 $2 $3 $4", count.group(), v1::WaitReason_Name(count.reason()), count.transactions(),
        count.has_checker(), counted.listed_at_ms() - count.oldest_prepared_at_ms()));
  }
  EXPECT_THAT(rows, ElementsAre("bank WAIT_REASON_ASKING 1 true 6000",
                                "shop WAIT_REASON_PRODUCER 1 false 0",
                                "shop WAIT_REASON_NO_CHECKER 2 false 7000"));
  EXPECT_EQ(Call("get_status {}").get_status().oldest_undecided_at_ms(),
            Info(oldest).prepared_at_ms());
}

TEST_F(OperatingTest, AWrongRollbackIsListedAndItsMessagesAreResentOnce) {
  Producer producer = Register("shop");
  const std::string id = producer.NextId();
  Call(
      "prepare { id: '$0' messages { topic: 't' body: 'paid' tag: 'x' } "
      "messages { topic: 'undo' on_rollback: true } messages { topic: 't' body: 'shipped' } }",
      id);
  EXPECT_THAT(Call("resend { id: '$0' }", id), IsRefused(v1::Error::INVALID_ARGUMENT, "undecided"));
  Answer(producer, id, v1::OUTCOME_ROLLBACK);
  Commit(id);
  const std::string other = Prepare(producer, "fine");
  Commit(other);
  Rollback(other);
  EXPECT_THAT(Call("resend { id: '$0' }", other), IsRefused(v1::Error::CONFLICT, "committed"));

  const v1::ResendResponse first = Call("resend { id: '$0' operator_name: 'ops' }", id).resend();
  Advance(1h);
  Restart();
  const v1::ResendResponse second = Call("resend { id: '$0' }", id).resend();
  EXPECT_TRUE(second.repeated() && !first.repeated());
  EXPECT_EQ(second.sent().id(), first.sent().id());
  EXPECT_THAT(Drain(), ElementsAre("fine", "paid", "shipped"));
  EXPECT_THAT(Drain("g", "undo"), SizeIs(1));
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_ROLLED_BACK);

  const auto newest = Call("list_conflicts { page_size: 1 }").list_conflicts();
  EXPECT_EQ(newest.conflicts(0).transaction().id(), other);
  const auto oldest =
      Call("list_conflicts { page_token: '$0' }", newest.next_page_token()).list_conflicts();
  ASSERT_THAT(oldest.conflicts(), SizeIs(1));
  EXPECT_EQ(oldest.conflicts(0).transaction().decision().decider(), v1::DECIDER_CHECK);
  EXPECT_EQ(oldest.conflicts(0).resent_as(), first.sent().id());
}

TEST_F(OperatingTest, ATransactionsMessagesCanBeReadFromAnyPart) {
  Producer producer = Register("shop");
  const std::string id = producer.NextId();
  Call("prepare { id: '$0' messages { topic: 't' body: 'a' } messages { topic: 't' body: 'b' } }",
       id);
  for (int round = 0; round < 2; ++round) {
    const auto rest = Call("get_transaction { id: '$0' first_part: 1 }", id).get_transaction();
    ASSERT_THAT(rest.messages(), SizeIs(1));
    EXPECT_EQ(rest.messages(0).message().body(), "b");
    EXPECT_THAT(Call("get_transaction { id: '$0' first_part: 9 }", id).get_transaction().messages(),
                IsEmpty());
    Commit(id);
  }
}

TEST_F(OperatingTest, AProducerGroupHasItsOwnCheckSettings) {
  Call(
      "configure_producer_group { group: 'shop' settings { check_after_ms: 100 max_checks: 1 "
      "roll_back_when_exhausted: true check_timeout_ms: 50 } }");
  OutliveTheLog();
  Producer shop = Register("shop");
  Producer bank = Register("bank");
  const std::string quick = Prepare(shop, "a");
  const std::string usual = Prepare(bank, "b");
  Advance(100ms);
  EXPECT_THAT(TakeChecks(shop), SizeIs(1));
  Advance(50ms);
  EXPECT_EQ(Info(quick).state(), v1::TRANSACTION_STATE_ROLLED_BACK);
  EXPECT_EQ(Info(usual).wait_reason(), v1::WAIT_REASON_PRODUCER);

  const auto reset = Call("configure_producer_group { group: 'shop' reset: true }")
                         .configure_producer_group()
                         .group();
  EXPECT_EQ(reset.settings().check_after_ms(), 6000);
  EXPECT_EQ(reset.overrides().ByteSizeLong(), 0);
  for (const char* bad : {"max_checks: 0", "check_interval_ms: 0", "check_after_ms: 90000000",
                          "check_interval_ms: 2 check_interval_max_ms: 1"}) {
    EXPECT_THAT(Call("configure_producer_group { group: 'shop' settings { $0 } }", bad),
                IsRefused(v1::Error::INVALID_ARGUMENT, ""));
  }
}

TEST_F(OperatingTest, APausedProducerGroupIsAskedNothingWhileOthersAre) {
  Producer shop = Register("shop");
  Producer bank = Register("bank");
  Call("configure_producer_group { group: 'shop' settings { paused: true } }");
  const std::string id = Prepare(shop, "a");
  Prepare(bank, "b");
  Advance(7s);
  EXPECT_THAT(TakeChecks(shop), IsEmpty());
  EXPECT_THAT(TakeChecks(bank), SizeIs(1));
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_PAUSED);
  const auto groups = Call("list_producer_groups {}").list_producer_groups().groups();
  ASSERT_THAT(groups, SizeIs(2));
  EXPECT_TRUE(groups[1].settings().paused() && groups[1].members(0).answers_checks());
  EXPECT_EQ(groups[1].undecided(), 1);
  Call("configure_producer_group { group: 'shop' settings { paused: false } }");
  Advance(1ms);
  EXPECT_THAT(TakeChecks(shop), SizeIs(1));
}

TEST_F(OperatingTest, TheAuditTrailHasWhatChangedAndOutlivesTheLog) {
  Producer producer = Register("shop", 0);
  std::vector<std::string> ids;
  for (int i = 0; i < 20; ++i) {
    ids.push_back(Prepare(producer, "a"));
    for (int repeat = 0; repeat < 2; ++repeat) {
      Call(
          "force_decision { id: '$0' outcome: OUTCOME_ROLLBACK operator_name: 'ops' reason: 'test "
          "orders' }",
          ids.back());
    }
  }
  Call("force_decision { id: '$0' outcome: OUTCOME_COMMIT operator_name: 'refused' }", ids[0]);
  Call("configure_group { group: 'g' settings { paused: true } operator_name: 'night' }");
  Call("configure_group { group: 'g' operator_name: 'only looks' }");
  OutliveTheLog();
  EXPECT_THAT(Trail(), ElementsAre("night: group pause g x1 ()",
                                   "ops: txn rollback " + ids[0] + " x20 (test orders)"));
  EXPECT_THAT(Call("create_topic { name: 'n' reason: '$0' }", std::string(257, 'x')),
              IsRefused(v1::Error::INVALID_ARGUMENT, "reason"));
}

TEST_F(OperatingTest, CountersFollowWhatHappens) {
  Producer producer = Register("shop");
  Commit(Prepare(producer, "a"));
  const std::string asked = Prepare(producer, "b");
  Advance(6s);
  Answer(producer, asked, v1::OUTCOME_ROLLBACK);
  Commit(asked);
  Send("c");
  Drain();
  v1::Counters counters = Call("get_status {}").get_status().counters();
  EXPECT_EQ(counters.decisions(0).ShortDebugString(), "decider: DECIDER_PRODUCER committed: 1");
  EXPECT_EQ(counters.decisions(1).ShortDebugString(), "decider: DECIDER_CHECK rolled_back: 1");
  counters.clear_decisions();
  counters.clear_since_at_ms();
  EXPECT_EQ(counters.ShortDebugString(),
            "begun: 2 checks: 1 conflicts: 1 sent: 1 delivered: 2 acked: 2");
}

}  // namespace
}  // namespace escrow::testing
