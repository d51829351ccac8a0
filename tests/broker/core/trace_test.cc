// What a trace says of a message, and what dead letters keep of their deaths.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

using ::testing::AllOf;
using ::testing::StartsWith;

class TraceTest : public BrokerTest {
 protected:
  std::string SendKeyed(const std::string& key, const std::string& more = "") {
    const v1::Reply reply = Call("send { messages { topic: 't' keys: '$0' $1 } }", key, more);
    EXPECT_THAT(reply, IsAccepted());
    return reply.send().id();
  }
  void Nack(const v1::Delivery& delivery, const std::string& more) {
    EXPECT_THAT(Call("nack { receipts: '$0' $1 }", delivery.receipt(), more), IsAccepted());
  }
  void RebuildTheIndex() {
    store.rows.clear();
    Restart();
  }

  // Of all pages.
  std::vector<v1::MessageTrace> Messages(const std::string& text, const std::string& more = "",
                                         std::optional<SessionId> session = std::nullopt) {
    std::vector<v1::MessageTrace> messages;
    std::string token;
    do {
      const v1::Reply reply =
          Call(session.value_or(admin), "trace { key_or_id: '$0' page_token: '$1' $2 }", text,
               token, more);
      EXPECT_THAT(reply, IsAccepted());
      for (const v1::TransactionTrace& transaction : reply.trace().transactions()) {
        messages.insert(messages.end(), transaction.messages().begin(),
                        transaction.messages().end());
      }
      token = reply.trace().next_page_token();
    } while (!token.empty());
    return messages;
  }
  v1::MessageTrace Only(const std::string& text) {
    const std::vector<v1::MessageTrace> messages = Messages(text);
    EXPECT_THAT(messages, SizeIs(1)) << text;
    return messages.empty() ? v1::MessageTrace() : messages.front();
  }
  v1::GroupTrace In(const std::string& text, const std::string& group = "g") {
    const v1::MessageTrace message = Only(text);
    const auto found = std::ranges::find(message.groups(), group, &v1::GroupTrace::group);
    return found == message.groups().end() ? v1::GroupTrace() : *found;
  }
  // Such as "DEAD_LETTER REDRIVEN WAITING".
  std::string Life(const std::string& text, const std::string& group = "g") {
    const v1::GroupTrace trace = In(text, group);
    std::string life;
    for (const v1::Fate& fate : trace.earlier()) life += v1::Fate::State_Name(fate.state()) + " ";
    return life + v1::Fate::State_Name(trace.now().state());
  }
  static std::vector<std::string> IdsOf(const std::vector<v1::MessageTrace>& messages) {
    std::vector<std::string> ids;
    ids.reserve(messages.size());
    for (const v1::MessageTrace& message : messages) ids.push_back(message.id());
    return ids;
  }

  std::vector<std::string> Deaths() {
    const v1::Reply reply = Call("read { topic: '%DLQ%g' owed_to: 'g' with_deaths: true }");
    std::vector<std::string> deaths;
    for (const v1::Delivery& letter : reply.read().deliveries()) {
      const v1::Death& death = letter.death();
      deaths.push_back(absl::Substitute("$0 $1 $2", v1::Death::Cause_Name(death.cause()),
                                        death.attempts(), death.reason()));
    }
    return deaths;
  }
};

TEST_F(TraceTest, FollowsAnOrderFromItsHalfToItsAck) {
  Pull();
  Producer shop = Register("shop");
  const std::string id = shop.NextId();
  Call(shop.session,
       "prepare { id: '$0' messages { topic: 't' keys: '1007' body: 'x' origin { message_id: 'AB' "
       "} } }",
       id);
  EXPECT_EQ(Only("1007").state(), v1::MessageTrace::UNDECIDED);
  Advance(6s);
  Answer(shop, id, v1::OUTCOME_COMMIT);
  const v1::TraceResponse traced = Call("trace { key_or_id: '1007' }").trace();
  std::vector<std::string> history;
  for (const v1::TransactionEvent& event : traced.transactions(0).history()) {
    history.push_back(v1::TransactionEvent::Kind_Name(event.kind()));
  }
  EXPECT_THAT(history, ElementsAre("PREPARED", "CHECKED", "COMMITTED"));
  EXPECT_EQ(traced.transactions(0).messages(0).message().body(), "");
  Advance(10s);
  EXPECT_EQ(In("1007").now().why(),
            "it is the next to be pulled; no consumer of the group is pulling");

  const v1::Delivery first = Pull().at(0);
  v1::Fate fate = In(id).now();
  EXPECT_EQ(fate.state(), v1::Fate::IN_FLIGHT);
  EXPECT_EQ(fate.consumer(), "client1");
  EXPECT_EQ(fate.until_ms(), now.wall_ms + 30'000);

  Nack(first, "reason: 'no such customer'");
  RebuildTheIndex();
  fate = In("AB").now();
  EXPECT_EQ(fate.state(), v1::Fate::RETRYING);
  EXPECT_EQ(fate.reason(), "no such customer");
  EXPECT_EQ(fate.attempts(), 1);
  EXPECT_EQ(fate.until_ms(), fate.at_ms() + 1000);

  Advance(1s);
  Pull();
  Restart();
  EXPECT_THAT(In("1007").now().why(), HasSubstr("before the broker's last start"));
  Advance(30s);
  fate = In("1007").now();
  EXPECT_THAT(fate.why(), StartsWith("attempt 2 ended with neither an ack nor a nack"));
  EXPECT_EQ(fate.reason(), "");

  Drain();
  const std::int64_t acked_at_ms = now.wall_ms;
  Advance(1h);
  RebuildTheIndex();
  EXPECT_EQ(Life("1007"), "ACKNOWLEDGED");
  EXPECT_EQ(In("1007").now().at_ms(), acked_at_ms);
}

TEST_F(TraceTest, TellsApartTheMessagesOfOneAckFromTheirNeighbours) {
  for (int i = 0; i < 140; ++i) SendKeyed(absl::StrCat(i));
  const v1::PullResponse pulled = Call("pull { group: 'g' topic: 't' max_messages: 140 }").pull();
  const std::set<int> first{130, 0, 63, 64, 65, 7};
  const auto ack = [&](const std::vector<int>& offsets) {
    std::string receipts;
    for (const int offset : offsets)
      receipts += " receipts: '" + pulled.deliveries(offset).receipt() + "'";
    Call("ack { $0 }", receipts);
  };
  ack({130, 0, 63, 64, 65, 7});
  const std::int64_t first_at_ms = now.wall_ms;
  Advance(5s);
  ack({8, 1, 66});
  for (int i = 0; i < 140; ++i) {
    const bool is_second = i == 8 || i == 1 || i == 66;
    const std::int64_t second_at_ms = is_second ? now.wall_ms : 0;
    EXPECT_EQ(In(absl::StrCat(i)).now().at_ms(), first.contains(i) ? first_at_ms : second_at_ms)
        << i;
  }
}

TEST_F(TraceTest, SaysWhyAMessageHasNoOffset) {
  Pull();
  Producer shop = Register("shop", 0);
  const std::string blocker = shop.NextId();
  Call(shop.session, "prepare { id: '$0' messages { topic: 't' ordering_key: 'c' } }", blocker);
  SendKeyed("behind", "ordering_key: 'c'");
  const std::string later = absl::StrCat("deliver_at_ms: ", now.wall_ms + 60'000);
  SendKeyed("delayed", later);
  Call("recall { message_id: '$0' }", SendKeyed("recalled", later));
  for (const char* key : {"once", "twice"})
    SendKeyed(key, "event { source: 's' id: '1' type: 't' }");

  EXPECT_THAT(Only("behind").why(), HasSubstr(blocker));
  EXPECT_EQ(Only("delayed").state(), v1::MessageTrace::HELD);
  EXPECT_EQ(Only("recalled").state(), v1::MessageTrace::RECALLED);
  EXPECT_EQ(Only("twice").state(), v1::MessageTrace::DUPLICATE);
  Rollback(blocker);
  Advance(1min);
  EXPECT_EQ(Only(blocker).state(), v1::MessageTrace::DROPPED);
  EXPECT_EQ(Only("behind").offset(), 1);
  EXPECT_EQ(Only("delayed").offset(), 2);
  EXPECT_EQ(Life("delayed"), "WAITING");
}

TEST_F(TraceTest, SaysWhatAWaitingMessageWaitsFor) {
  SendKeyed("head", "ordering_key: 'c'");
  SendKeyed("queued", "ordering_key: 'c'");
  Pull();
  SendKeyed("next");
  SendKeyed("later");
  EXPECT_EQ(In("queued").now().why(), "it is behind offset 0, which has its ordering key");
  Call("configure_group { group: 'g' settings { paused: true } }");
  EXPECT_EQ(In("later").now().why(), "pulls have reached only offset 2; delivery is paused");
}

TEST_F(TraceTest, NamesTheLimitThatStopsAGroupsPulls) {
  options.core.max_unacked_per_subscription = 2;
  Restart();
  for (const char* key : {"a", "b", "stopped"}) SendKeyed(key);
  const std::vector<v1::Delivery> pulled = Pull();
  EXPECT_THAT(In("stopped").now().why(), HasSubstr("limit of unacknowledged deliveries, with 2"));
  Ack(pulled.at(0));
  EXPECT_EQ(In("stopped").now().why(), "it is the next to be pulled");

  options.core.max_waiting_bytes_per_subscription = 1;
  Restart();
  Ack(pulled.at(1));
  Drain();
  for (const char* key : {"head", "queued"}) SendKeyed(key, "ordering_key: 'c'");
  Pull();
  SendKeyed("beyond", "ordering_key: 'c'");
  Pull();
  EXPECT_THAT(In("beyond").now().why(), HasSubstr("limit of messages that wait"));
}

TEST_F(TraceTest, PromisesNoAttemptAfterTheLast) {
  Call("configure_group { group: 'g' settings { max_attempts: 1 } }");
  SendKeyed("a");
  Nack(Pull().at(0), "delay_ms: 5000");
  const v1::Fate fate = In("a").now();
  EXPECT_THAT(fate.why(), HasSubstr("becomes a dead letter"));
  EXPECT_EQ(fate.until_ms(), 0);
  Advance(5s);
  EXPECT_EQ(Life("a"), "DEAD_LETTER");
}

TEST_F(TraceTest, NamesTheFilterThatSkippedItThoughThatIsForgotten) {
  SendKeyed("red", "tag: 'red'");
  SendKeyed("blue", "tag: 'blue'");
  Call("pull { group: 'g' topic: 't' filter { tags: 'blue' } }");
  EXPECT_THAT(Call("forget_filter { group: 'g' topic: 't' filter: 'blue' }"), IsAccepted());
  Pull();
  RebuildTheIndex();
  EXPECT_EQ(Life("red"), "SKIPPED");
  EXPECT_EQ(In("red").now().filter().tags(), "blue");
  EXPECT_EQ(Life("blue"), "IN_FLIGHT");
}

TEST_F(TraceTest, AnExpiredMessageIsNotCalledAcknowledged) {
  Pull();
  SendKeyed("first");
  SendKeyed("brief", absl::StrCat("expires_at_ms: ", now.wall_ms + 500));
  Advance(500ms);
  const std::int64_t expired_at_ms = now.wall_ms;
  EXPECT_EQ(Life("brief"), "EXPIRED");
  Advance(1min);
  Drain();
  EXPECT_EQ(Life("brief"), "EXPIRED");
  EXPECT_EQ(In("brief").now().at_ms(), expired_at_ms);
}

TEST_F(TraceTest, NamesTheTransactionThatAcknowledgedIt) {
  SendKeyed("a");
  const v1::Delivery delivery = Pull().at(0);
  Producer stage = Register("g");
  const std::string id = stage.NextId();
  EXPECT_THAT(Call(stage.session, "stage { id: '$0' receipts: '$1' }", id, delivery.receipt()),
              IsAccepted());
  EXPECT_THAT(In("a").now().why(), HasSubstr("staged its ack"));
  Call(stage.session, "stage { id: '$0' staged_before: 1 then: COMMIT }", id);
  EXPECT_EQ(In("a").now().why(), "transaction " + id + " acknowledged it");
  EXPECT_THAT(Call("trace { key_or_id: '$0' }", id).trace().transactions(), SizeIs(1));
}

TEST_F(TraceTest, FollowsADeadLetterThroughRedrivesToItsEnd) {
  Call("configure_group { group: 'g' settings { max_attempts: 2 } }");
  SendKeyed("billed");
  SendKeyed("given up");
  for (const char* reason : {"reason: 'first'", "reason: 'second'"}) {
    for (const v1::Delivery& delivery : Pull()) Nack(delivery, reason);
    Advance(1s);
  }
  EXPECT_THAT(Deaths(), ElementsAre("EXHAUSTED 2 second", "EXHAUSTED 2 second"));
  EXPECT_EQ(Life("billed"), "DEAD_LETTER");
  EXPECT_EQ(In("given up").now().letter(), 1);
  Call("redrive { group: 'g' offsets: 0 }");
  Call("redrive { group: 'g' offsets: 1 discard: true }");
  EXPECT_EQ(Life("billed"), "DEAD_LETTER REDRIVEN WAITING");
  Nack(Pull().at(0), "dead_letter: true reason: 'still wrong'");
  EXPECT_THAT(Deaths(), ElementsAre("REJECTED 1 still wrong"));
  Call("redrive { group: 'g' offsets: 2 }");
  Drain();
  RebuildTheIndex();
  EXPECT_EQ(Life("billed"), "DEAD_LETTER REDRIVEN DEAD_LETTER REDRIVEN ACKNOWLEDGED");
  EXPECT_EQ(Life("given up"), "DEAD_LETTER DISCARDED");
}

TEST_F(TraceTest, ADeathHasItsCauseAndTheStartOfTheLastReason) {
  Call("configure_group { group: 'g' settings { max_attempts: 1 } }");
  SendKeyed("silent");
  Pull();
  Advance(30s);
  SendKeyed("put off");
  Nack(Pull().at(0), "delay_ms: 10 reason: 'later'");
  Advance(1s);
  SendKeyed("wordy");
  Nack(Pull().at(0), "reason: '" + std::string(511, 'x') + "\303\251 and more'");
  EXPECT_THAT(Deaths(), ElementsAre("LEASE_EXPIRED 1 ", "EXHAUSTED 1 later",
                                    "EXHAUSTED 1 " + std::string(511, 'x')));
}

TEST_F(TraceTest, WhatIsOwedStaysTraceableAfterRetentionHasTakenItsRecords) {
  Call("create_group { group: 'slow' topic: 't' }");
  const std::string id = SendKeyed("acked");
  SendKeyed("dead");
  SendKeyed("redriven");
  SendKeyed("delayed", absl::StrCat("deliver_at_ms: ", now.wall_ms + 3'600'000));
  const std::vector<v1::Delivery> pulled = Pull();
  Ack(pulled.at(0));
  Nack(pulled.at(1), "dead_letter: true reason: 'bad total'");
  Nack(pulled.at(2), "dead_letter: true");
  Call("redrive { group: 'g' offsets: 1 }");
  OutliveTheLog();
  EXPECT_EQ(Life(id, "slow"), "WAITING");
  EXPECT_EQ(Life("acked"), "UNKNOWN");
  Drain("slow");
  OutliveTheLog();

  EXPECT_THAT(Messages("acked"), IsEmpty());
  EXPECT_THAT(Deaths(), ElementsAre("REJECTED 1 bad total"));
  EXPECT_EQ(Life("dead"), "DEAD_LETTER");
  EXPECT_EQ(In("dead").now().reason(), "bad total");
  EXPECT_EQ(Life("dead", "slow"), "UNKNOWN");
  EXPECT_EQ(Life("redriven"), "WAITING");
  Advance(1h);
  Drain();
  EXPECT_EQ(Life("redriven"), "ACKNOWLEDGED");
  EXPECT_EQ(Life("delayed"), "ACKNOWLEDGED");
}

TEST_F(TraceTest, KnowsWhereAGroupStartedAndWhatSeeksPassed) {
  SendKeyed("acked");
  Drain();
  SendKeyed("passed");
  Call("create_group { group: 'late' topic: 't' start { end: true } }");
  Call("seek_group { group: 'g' topic: 't' to { end: true } }");
  RebuildTheIndex();
  EXPECT_EQ(Life("acked", "late"), "BEFORE_START");
  EXPECT_EQ(Life("acked"), "ACKNOWLEDGED");
  EXPECT_EQ(Life("passed"), "PASSED_BY_SEEK");
  Call("seek_group { group: 'g' topic: 't' to {} }");
  EXPECT_EQ(Life("acked"), "ACKNOWLEDGED WAITING");

  for (std::size_t i = 0; i < core::limits::kGenerations; ++i) {
    Call("seek_group { group: 'g' topic: 't' to { end: true } }");
  }
  EXPECT_EQ(Life("acked"), "UNKNOWN");
}

TEST_F(TraceTest, AGroupsStartOutlivesItsRecord) {
  Call("create_group { group: 'slow' topic: 't' }");
  SendKeyed("a");
  Call("create_group { group: 'late' topic: 't' start { end: true } }");
  OutliveTheLog();
  EXPECT_EQ(Life("a", "late"), "BEFORE_START");
}

TEST_F(TraceTest, FollowsAGroupThatReadsByQueueThroughItsRetries) {
  const auto send_back = [&](const std::string& topic, int queue) {
    const v1::PullQueueResponse pulled =
        Call("pull_queue { group: 'g' topic: '$0' queue: $1 }", topic, queue).pull_queue();
    EXPECT_THAT(Call("send_back { group: 'g' place { topic_id: $0 offset: $1 } max_retries: 1 }",
                     pulled.topic_id(), pulled.deliveries().at(0).offset()),
                IsAccepted());
  };
  SendKeyed("fine", "queue: 0");
  SendKeyed("fails", "queue: 1");
  Call("queue_offsets { group: 'g' topic: 't' commits { key: 0 value: 2 } }");
  EXPECT_EQ(Life("fine"), "COMMITTED");
  EXPECT_EQ(In("fine").now().at_ms(), now.wall_ms);
  EXPECT_THAT(In("fails").now().why(), StartsWith("its queue 1 is committed up to offset"));

  send_back("t", 1);
  Call("queue_offsets { group: 'g' topic: 't' commits { key: 1 value: 2 } }");
  EXPECT_EQ(Life("fails"), "RETRYING");
  Advance(1min);
  EXPECT_THAT(In("fails").now().why(), AllOf(HasSubstr("sent back"), HasSubstr("%RETRY%g")));
  send_back("%RETRY%g", 0);
  Call("queue_offsets { group: 'g' topic: '%RETRY%g' commits { key: 0 value: 1 } }");
  EXPECT_EQ(Life("fails"), "DEAD_LETTER");
  EXPECT_THAT(Deaths(), ElementsAre("EXHAUSTED 2 "));
  Call("redrive { group: 'g' offsets: 0 }");
  RebuildTheIndex();
  EXPECT_EQ(Life("fails"), "DEAD_LETTER REDRIVEN RETRYING");
}

TEST_F(TraceTest, FindsEachMessageOnceAcrossPages) {
  std::string messages;
  for (int part = 0; part < 130; ++part) {
    messages += part == 1 ? "messages { topic: 't' } "
                          : "messages { topic: 't' keys: 'k' ordering_key: 'c' } ";
  }
  const std::string id = Call("send { $0 }", messages).send().id();
  Advance(1s);
  Producer shop = Register("shop", 0);
  const std::string half = shop.NextId();
  Call(shop.session, "prepare { id: '$0' messages { topic: 't' keys: 'k' ordering_key: 'c' } }",
       half);

  EXPECT_THAT(Messages(id), SizeIs(130));
  EXPECT_THAT(IdsOf(Messages(id + ".0")), ElementsAre(id));
  EXPECT_THAT(IdsOf(Messages(id + ".7")), ElementsAre(id + ".7"));
  EXPECT_THAT(Messages(id + ".130"), IsEmpty());
  const std::vector<std::string> by_key = IdsOf(Messages("k"));
  ASSERT_THAT(by_key, SizeIs(130));
  EXPECT_EQ(by_key.front(), half);
  EXPECT_THAT(std::set(by_key.begin(), by_key.end()), SizeIs(130));
  EXPECT_THAT(IdsOf(Messages("c", "ordered_topic: 't'")),
              ::testing::UnorderedElementsAreArray(by_key));
  EXPECT_THAT(Call("find_transactions { key: 'k' }").find_transactions().transactions(), SizeIs(2));

  EXPECT_THAT(Call("trace {}"), IsRefused(v1::Error::INVALID_ARGUMENT, "give the key"));
  EXPECT_THAT(Call("trace { key_or_id: 'k' page_token: '3 0 0' }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, "token"));
  EXPECT_THAT(Call("trace { key_or_id: 'c' ordered_topic: 'u' }"),
              IsRefused(v1::Error::TOPIC_NOT_FOUND, "u"));
}

TEST_F(TraceTest, ShowsTheFirstGroupsAndAnyOneByName) {
  for (int i = 100; i < 205; ++i)
    Post(admin, absl::StrCat("create_group { group: 'g", i, "' topic: 't' }"));
  SendKeyed("a");
  const v1::MessageTrace message = Only("a");
  ASSERT_EQ(message.groups_size(), 100);
  EXPECT_EQ(message.groups(99).group(), "g199");
  EXPECT_EQ(message.groups_omitted(), 5);
  EXPECT_EQ(Messages("a", "group: 'g204'").at(0).groups(0).group(), "g204");
}

TEST_F(TraceTest, AKeySeesOnlyWhatItMayInspect) {
  for (const char* group : {"billing", "audit"}) Pull(group);
  const std::string own = SendKeyed("k");
  const std::string other = Call("send { messages { topic: 'u' keys: 'k' } }").send().id();
  const auto key = [&](const char* right) {
    return Connect(absl::Substitute(
        "access_key: 'k' grants { right: $0 topics: 't' groups: 'billing' }", right));
  };
  const std::vector<v1::MessageTrace> seen = Messages("k", "", key("INSPECT"));
  ASSERT_THAT(IdsOf(seen), ElementsAre(own));
  EXPECT_THAT(seen[0].groups(), SizeIs(1));
  EXPECT_EQ(seen[0].groups_omitted(), 0);
  EXPECT_THAT(Call(key("INSPECT"), "trace { key_or_id: '$0' }", other).trace().transactions(),
              IsEmpty());
  EXPECT_THAT(Call(key("INSPECT"), "trace { key_or_id: 'k' ordered_topic: 'u' }"),
              IsRefused(v1::Error::PERMISSION_DENIED, "inspect"));
  EXPECT_THAT(Call(key("MONITOR"), "trace { key_or_id: 'k' }"),
              IsRefused(v1::Error::PERMISSION_DENIED, "inspect"));
}

}  // namespace
}  // namespace escrow::testing
