#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

using TransactionTest = BrokerTest;

TEST_F(TransactionTest, AHalfIsInvisibleUntilCommitAndForEverAfterRollback) {
  Producer producer = Register("shop");
  const std::string kept = Prepare(producer, "kept");
  const std::string dropped = Prepare(producer, "dropped");
  Send("plain");
  EXPECT_THAT(Drain(), ElementsAre("plain"));
  EXPECT_THAT(Rollback(dropped), IsAccepted());
  EXPECT_EQ(Commit(kept).decide().placements(0).offset(), 1);
  Restart();
  EXPECT_THAT(Drain(), ElementsAre("kept"));
  EXPECT_THAT(Drain("other"), ElementsAre("plain", "kept"));
}

TEST_F(TransactionTest, NothingIsRevealedBeforeItIsOnDisk) {
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  Pull();
  const auto commit = Post(admin, "decide { id: '" + id + "' outcome: OUTCOME_COMMIT }");
  const auto show = Post(Connect(), "get_topic { name: 't' }");
  const auto pull = Post(Connect(), "pull { group: 'g' topic: 't' }");
  disk.FailAfter(0);
  Settle();
  EXPECT_FALSE(replies.contains(commit) || replies.contains(show) || replies.contains(pull));
  EXPECT_FALSE(broker->log_failure().ok());
  Restart();
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_PENDING);
}

TEST_F(TransactionTest, RepeatingADecisionIsOkAndDeliversOnce) {
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  const std::string commit = "decide { id: '" + id + "' outcome: OUTCOME_COMMIT }";
  const auto first = Post(admin, commit);
  const auto second = Post(admin, commit);
  Settle();
  EXPECT_FALSE(replies[first].decide().repeated());
  EXPECT_TRUE(replies[second].decide().repeated());
  Restart();
  EXPECT_TRUE(Commit(id).decide().repeated());
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

TEST_F(TransactionTest, TheOppositeDecisionIsRefusedWithWhoAndWhenAndRecorded) {
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  Call("force_decision { id: '$0' outcome: OUTCOME_ROLLBACK operator_name: 'ops' reason: 'stuck' }",
       id);
  const std::int64_t decided_at = now.wall_ms;
  Advance(1min);
  const v1::Reply refused = Commit(id);
  EXPECT_THAT(refused, IsRefused(v1::Error::CONFLICT,
                                 "rolled back by operator 'ops' at 2027-01-15T08:00:00"));
  EXPECT_EQ(refused.error().decision().decided_at_ms(), decided_at);
  EXPECT_EQ(refused.error().decision().reason(), "stuck");
  Restart();
  const auto shown = Call("get_transaction { id: '$0' }", id).get_transaction();
  ASSERT_THAT(shown.history(), SizeIs(3));
  EXPECT_EQ(shown.history(0).kind(), v1::TransactionEvent::PREPARED);
  EXPECT_EQ(shown.history(1).kind(), v1::TransactionEvent::ROLLED_BACK);
  EXPECT_EQ(shown.history(2).kind(), v1::TransactionEvent::CONFLICT);
  EXPECT_EQ(shown.messages(0).message().body(), "a");
}

TEST_F(TransactionTest, ARetriedPrepareOrSendMakesNoDuplicate) {
  Producer producer = Register("shop");
  const std::string prepare =
      "prepare { id: '" + producer.id + "-1' messages { topic: 't' body: 'half' } }";
  const std::string send =
      "send { id: '" + producer.id + "-2' messages { topic: 't' body: 'plain' } }";
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(Call(prepare).prepare().state(), v1::TRANSACTION_STATE_PENDING);
    EXPECT_EQ(Call(send).send().placements(0).offset(), 0);
    Restart();
  }
  Commit(producer.id + "-1");
  EXPECT_EQ(Call(prepare).prepare().state(), v1::TRANSACTION_STATE_COMMITTED);
  EXPECT_THAT(Drain(), ElementsAre("plain", "half"));
}

TEST_F(TransactionTest, ARollbackThatOvertakesItsPrepareBarsIt) {
  const std::string id = Register("shop").NextId();
  EXPECT_THAT(Commit(id), IsRefused(v1::Error::TRANSACTION_NOT_FOUND, id));
  EXPECT_THAT(Rollback(id), IsAccepted());
  Restart();
  EXPECT_THAT(Call("prepare { id: '$0' messages { topic: 't' } }", id),
              IsRefused(v1::Error::CONFLICT, "rolled back"));
  EXPECT_EQ(Call("list_transactions {}").list_transactions().undecided(), 0);
}

TEST_F(TransactionTest, ManyMessagesTakeEffectTogether) {
  const std::string id =
      Call(
          "prepare { group: 'shop' messages { topic: 't' body: 'a' } "
          "messages { topic: 'u' body: 'b' } messages { topic: 't' body: 'c' } }")
          .prepare()
          .id();
  EXPECT_THAT(Info(id).topics(), ElementsAre("t", "u"));
  EXPECT_EQ(Commit(id).decide().placements(2).offset(), 1);
  EXPECT_EQ(Pull().at(1).stored().part(), 2);
  EXPECT_THAT(Drain("g", "u"), ElementsAre("b"));
}

TEST_F(TransactionTest, ARetryKeyDeduplicatesForTenMinutes) {
  const std::string send = "send { retry_key: 'k' messages { topic: 't' body: 'a' } }";
  const std::string prepare = "prepare { retry_key: 'k' group: 'shop' messages { topic: 't' } }";
  const std::string sent = Call(send).send().id();
  const std::string prepared = Call(prepare).prepare().id();
  Advance(9min);
  Restart();
  EXPECT_EQ(Call(send).send().id(), sent);
  EXPECT_EQ(Call(prepare).prepare().id(), prepared);
  Advance(2min);
  EXPECT_NE(Call(send).send().id(), sent);
  EXPECT_THAT(Drain(), ElementsAre("a", "a"));
}

TEST_F(TransactionTest, AProducerIdExpiresOnlyWhenIdleWithNothingUndecided) {
  Producer idle = Register("shop", 0);
  Producer waiting = Register("shop", 0);
  const std::string decided = Prepare(idle, "a");
  Commit(decided);
  Prepare(waiting, "b");
  Disconnect(idle.session);
  Disconnect(waiting.session);
  Advance(2h);
  EXPECT_EQ(Register("shop", 0, waiting.id).id, waiting.id);
  EXPECT_NE(Register("shop", 0, idle.id).id, idle.id);
  EXPECT_THAT(Call("send { id: '$0' messages { topic: 't' } }", idle.NextId()),
              IsRefused(v1::Error::STALE_ID, "expired"));
  EXPECT_TRUE(Commit(decided).decide().repeated());
}

TEST(SequenceSetTest, JoinsRangesAndRaisesItsFloorInsteadOfGrowing) {
  core::SequenceSet set;
  for (const std::uint64_t sequence : {1, 3, 2}) set.Add(sequence, sequence + 1);
  EXPECT_THAT(set.ranges(), ElementsAre(std::pair(1, 4)));
  for (std::uint64_t odd = 5; odd < 5000; odd += 2) set.Add(odd, odd + 1);
  EXPECT_EQ(set.ranges().size(), core::limits::kSequenceGaps);
  EXPECT_FALSE(set.IsUnused(4));
  EXPECT_TRUE(set.IsUnused(4998));
  EXPECT_FALSE(set.IsUnused(4999));
}

TEST_F(TransactionTest, BadInputIsRefusedByNameAndWritesNothing) {
  const std::uint64_t before = LogBytes();
  const std::vector<std::tuple<std::string, v1::Error::Code, std::string>> cases = {
      {"send { messages { topic: 't' } messages { topic: 'a b' } }", v1::Error::INVALID_ARGUMENT,
       "'a b' is an illegal topic name"},
      {"send { messages { topic: '\\033[2J' } }", v1::Error::INVALID_ARGUMENT, "'\\x1b[2J'"},
      {"send { messages { topic: '" + std::string(128, 'x') + "' } }", v1::Error::INVALID_ARGUMENT,
       "1 to 127"},
      {"send { messages { topic: 'RMQ_SYS_TRANS_HALF_TOPIC' } }", v1::Error::INVALID_ARGUMENT,
       "reserved"},
      {"pull { group: 'g' topic: 'RMQ_SYS_TRANS_OP_HALF_TOPIC' }", v1::Error::INVALID_ARGUMENT,
       "reserved"},
      {"read { topic: 'RMQ_SYS_TRANS_HALF_TOPIC' }", v1::Error::INVALID_ARGUMENT, "reserved"},
      {"send { messages { topic: 't' body: '" + std::string((4 << 20) + 1, 'x') + "' } }",
       v1::Error::TOO_LARGE, "4MiB"},
      {"send {}", v1::Error::INVALID_ARGUMENT, "no message"},
      {"prepare { messages { topic: 't' } }", v1::Error::INVALID_ARGUMENT, "producer group"},
      {"send { id: 'aaaaaaaaaaaaaaaa-1' messages { topic: 't' } }", v1::Error::STALE_ID, "unknown"},
      {"send { id: 'aaaaaaaaaaaaaaaa-01' messages { topic: 't' } }", v1::Error::INVALID_ARGUMENT,
       "not a transaction id"},
      {"decide { id: 'aaaaaaaaaaaaaaaa-1' }", v1::Error::INVALID_ARGUMENT, "outcome"},
      {"decide { id: 'aaaaaaaaaaaaaaaa-1' outcome: OUTCOME_ROLLBACK }",
       v1::Error::TRANSACTION_NOT_FOUND, "not found"},
      {"get_transaction { id: 'nonsense' }", v1::Error::TRANSACTION_NOT_FOUND, "not found"},
      {"pull { group: 'g' topic: 't' wait_ms: 400000 }", v1::Error::INVALID_ARGUMENT, "at most 5m"},
      {"pull { group: 'g' topic: 't' start { offset: 5 } }", v1::Error::INVALID_ARGUMENT,
       "past the end"},
      {"get_topic { name: 't' }", v1::Error::TOPIC_NOT_FOUND, "'t'"},
      {"list_groups { group: 'g' }", v1::Error::GROUP_NOT_FOUND, "'g'"},
      {"", v1::Error::UNSUPPORTED, "upgrade"}};
  for (const auto& [command, code, text] : cases)
    EXPECT_THAT(Call("$0", command), IsRefused(code, text));
  EXPECT_EQ(LogBytes(), before);
}

TEST_F(TransactionTest, WithoutAutoCreationTopicsAndGroupsMustBeMade) {
  options.core.auto_create = false;
  Restart();
  EXPECT_THAT(Call("send { messages { topic: 't' } }"),
              IsRefused(v1::Error::TOPIC_NOT_FOUND, "topic create"));
  EXPECT_TRUE(Call("create_topic { name: 't' }").create_topic().created());
  Send("a");
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' }"),
              IsRefused(v1::Error::GROUP_NOT_FOUND, "group create"));
  EXPECT_TRUE(Call("create_group { group: 'g' topic: 't' }").create_group().created());
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

TEST_F(TransactionTest, AtALimitStartingIsRefusedAndFinishingWorks) {
  options.core = {.max_pending_per_group = 1, .max_topics = 1, .max_subscriptions = 1};
  Restart();
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  EXPECT_THAT(Call("prepare { group: 'shop' messages { topic: 't' } }"),
              IsRefused(v1::Error::LIMIT_REACHED, "group shop"));
  EXPECT_THAT(Call("send { messages { topic: 'u' } }"),
              IsRefused(v1::Error::LIMIT_REACHED, "--max-topics"));
  EXPECT_THAT(Commit(id), IsAccepted());
  EXPECT_THAT(Drain(), ElementsAre("a"));
  EXPECT_THAT(Call("pull { group: 'h' topic: 't' }"),
              IsRefused(v1::Error::LIMIT_REACHED, "--max-groups"));
  Prepare(producer, "b");
}

TEST_F(TransactionTest, TheListIsFilteredPagedAndOldestFirst) {
  Producer shop = Register("shop", 0);
  Producer bank = Register("bank", 0);
  const std::string first = Prepare(shop, "a");
  Advance(1min);
  Commit(Prepare(shop, "decided"));
  const std::string second = Prepare(bank, "b", "u");
  const auto ids = [&](const std::string& filter) {
    std::vector<std::string> found;
    std::string token;
    do {
      const auto page =
          Call("list_transactions { page_size: 1 page_token: '$0' $1 }", token, filter)
              .list_transactions();
      for (const auto& transaction : page.transactions()) found.push_back(transaction.id());
      token = page.next_page_token();
    } while (!token.empty());
    return found;
  };
  EXPECT_THAT(ids(""), ElementsAre(first, second));
  EXPECT_THAT(ids("topic: 'u'"), ElementsAre(second));
  EXPECT_THAT(ids("group: 'shop'"), ElementsAre(first));
  EXPECT_THAT(ids("older_than_ms: 30000"), ElementsAre(first));
  EXPECT_THAT(ids("state: TRANSACTION_STATE_PARKED"), IsEmpty());
}

TEST_F(TransactionTest, OperatorsCanReadTheHalfAndOpTopics) {
  Producer producer = Register("shop");
  Commit(Prepare(producer, "a"));
  Rollback(Prepare(producer, "b"));
  const auto halves =
      Call("read_hidden_topic { topic: '$0' offset: 1 }", core::kHalfTopicName).read_hidden_topic();
  ASSERT_THAT(halves.entries(), SizeIs(1));
  EXPECT_EQ(halves.entries(0).half().message().topic(), "t");
  EXPECT_EQ(halves.entries(0).half().message().body(), "b");
  const auto ops =
      Call("read_hidden_topic { topic: '$0' }", core::kOpTopicName).read_hidden_topic();
  ASSERT_THAT(ops.entries(), SizeIs(2));
  EXPECT_EQ(ops.entries(0).op().kind(), v1::TransactionEvent::COMMITTED);
  EXPECT_EQ(ops.entries(1).op().kind(), v1::TransactionEvent::ROLLED_BACK);
}

TEST_F(TransactionTest, ABodyIsWrittenOnceAndATransactionTakesAtMost1300Bytes) {
  Producer producer = Register("order-service");
  const std::uint64_t before = LogBytes();
  Commit(Prepare(producer, std::string(1024, 'x'), "orders"));
  EXPECT_LE(LogBytes() - before, 1300);
}

}  // namespace
}  // namespace escrow::testing
