#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class QueuesTest : public BrokerTest {
 protected:
  void SendTo(int queue, const std::string& body, const std::string& more = "") {
    EXPECT_THAT(Call("send { messages { topic: 't' queue: $0 body: '$1' $2 } }", queue, body, more),
                IsAccepted());
  }
  v1::Reply TryPull(int queue, std::uint64_t offset, const std::string& more = "",
                    const std::string& topic = "t") {
    return Call("pull_queue { group: 'g' topic: '$0' queue: $1 offset: $2 $3 }", topic, queue,
                offset, more);
  }
  std::vector<std::string> Bodies(int queue, std::uint64_t offset = 0, const std::string& more = "",
                                  const std::string& topic = "t") {
    const v1::Reply reply = TryPull(queue, offset, more, topic);
    EXPECT_THAT(reply, IsAccepted());
    return BodiesOf(reply.pull_queue().deliveries());
  }
  std::vector<std::uint64_t> Offsets(const std::string& commits = "") {
    const v1::Reply reply = Call("queue_offsets { group: 'g' topic: 't' $0 }", commits);
    EXPECT_THAT(reply, IsAccepted());
    return {reply.queue_offsets().offsets().begin(), reply.queue_offsets().offsets().end()};
  }
  std::vector<std::uint64_t> CommitTo(int queue, std::uint64_t offset) {
    return Offsets(absl::Substitute("commits { key: $0 value: $1 }", queue, offset));
  }
  v1::GroupInfo Group(const std::string& topic = "t") {
    return Call("get_topic { name: '$0' }", topic).get_topic().groups(0);
  }
  std::uint64_t Lag() { return Group().lag(); }
  int Lock(const std::string& client, const std::string& more = "") {
    return Call("lock_queues { group: 'g' topic: 't' client_id: '$0' queues: 1 $1 }", client, more)
        .lock_queues()
        .queues_size();
  }
  v1::Reply SendBack(const v1::PullQueueResponse& pulled, const std::string& more) {
    return Call("send_back { group: 'g' place { topic_id: $0 offset: $1 } $2 }", pulled.topic_id(),
                pulled.deliveries(0).offset(), more);
  }
};

TEST_F(QueuesTest, AMessageKeepsItsSendersQueueThroughHalvesDelaysAndRetention) {
  Offsets();
  Producer producer = Register("p");
  const std::string id = producer.NextId();
  Call(producer.session, "prepare { id: '$0' messages { topic: 't' queue: 6 body: 'half' } }", id);
  SendTo(2, "late", absl::StrCat("deliver_at_ms: ", now.wall_ms + 3'600'000));
  SendTo(2, "plain");
  OutliveTheLog();
  Commit(id);
  Advance(1h);
  OutliveTheLog();
  EXPECT_THAT(Bodies(2), ::testing::UnorderedElementsAre("plain", "half", "late"));
  for (const int queue : {0, 1, 3}) EXPECT_THAT(Bodies(queue), IsEmpty());
}

TEST_F(QueuesTest, MessagesWithoutAQueueGoInTurnOrByTheirOrderingKey) {
  for (const char* body : {"0", "1", "2", "3", "4"}) Send(body);
  EXPECT_THAT(Bodies(0), ElementsAre("0", "4"));
  for (int i = 0; i < 8; ++i) Call("send { messages { topic: 't' ordering_key: 'k' } }");
  std::multiset<std::size_t> sizes;
  for (int queue = 0; queue < 4; ++queue) sizes.insert(Bodies(queue, 5).size());
  EXPECT_THAT(sizes, ElementsAre(0, 0, 0, 8));
}

TEST_F(QueuesTest, ANewNumberOfQueuesMovesNoMessage) {
  Offsets();
  SendTo(3, "old");
  Call("create_topic { name: 't' queues: 2 }");
  SendTo(3, "new");
  OutliveTheLog();
  const v1::TopicInfo topic = Call("get_topic { name: 't' }").get_topic().topic();
  EXPECT_EQ(std::pair(topic.queues(), topic.read_queues()), std::pair(2U, 4U));
  EXPECT_THAT(Bodies(3), ElementsAre("old"));
  EXPECT_THAT(Bodies(1), ElementsAre("new"));
  EXPECT_THAT(TryPull(4, 0), IsRefused(v1::Error::INVALID_ARGUMENT, "has no queue 4"));
  EXPECT_THAT(Call("create_topic { name: 't' queues: 1025 }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, "number of queues"));
}

TEST_F(QueuesTest, OffsetsAreDurableNeverGoBackAndIdleQueuesHoldNothing) {
  for (const int queue : {0, 1, 1, 0, 1}) SendTo(queue, "m");
  EXPECT_THAT(CommitTo(1, 5), ElementsAre(0, 5, 0, 0));
  EXPECT_EQ(Lag(), 2);
  OutliveTheLog();
  EXPECT_EQ(Lag(), 2);
  EXPECT_THAT(CommitTo(1, 2), ElementsAre(0, 5, 0, 0));
  EXPECT_THAT(CommitTo(0, 1), ElementsAre(3, 5, 3, 3));
  EXPECT_EQ(Lag(), 1);
  EXPECT_THAT(CommitTo(0, 4), ElementsAre(5, 5, 5, 5));
  EXPECT_EQ(Lag(), 0);
  EXPECT_THAT(Call("queue_offsets { group: 'g' topic: 't' commits { key: 0 value: 6 } }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, "past the end"));
  OutliveTheLog();
  EXPECT_THAT(Bodies(0), IsEmpty());
}

TEST_F(QueuesTest, APullWaitsOnlyForItsOwnQueueAndThroughAPause) {
  const auto pull = Post(admin, "pull_queue { group: 'g' topic: 't' queue: 1 wait_ms: 15000 }");
  const auto idle = Post(admin, "pull_queue { group: 'g' topic: 't' queue: 2 wait_ms: 15000 }");
  SendTo(0, "other");
  Call("configure_group { group: 'g' settings { paused: true } }");
  SendTo(1, "own");
  EXPECT_FALSE(replies.contains(pull));
  Call("configure_group { group: 'g' settings { paused: false } }");
  EXPECT_THAT(BodiesOf(replies[pull].pull_queue().deliveries()), ElementsAre("own"));
  SendTo(0, "other");
  EXPECT_FALSE(replies.contains(idle));
  Advance(15s);
  EXPECT_EQ(replies[idle].pull_queue().next_offset(), 3);
}

TEST_F(QueuesTest, AFilterNeverPassesOverWhatAnotherOfItsGroupWants) {
  const std::string red = "filter { tags: 'red' }";
  Bodies(1, 0, "filter { tags: 'blue' }");
  for (const std::string tag : {"green", "red", "blue", "red"})
    SendTo(0, tag, "tag: '" + tag + "'");
  const v1::PullQueueResponse first = TryPull(0, 0, red).pull_queue();
  EXPECT_THAT(BodiesOf(first.deliveries()), ElementsAre("red"));
  EXPECT_EQ(first.next_offset(), 2);
  Restart();
  EXPECT_THAT(TryPull(0, 2, red), IsRefused(v1::Error::INVALID_FILTER, "wants ('blue')"));
  EXPECT_THAT(Bodies(0, 0, red + " broadcast: true"), ElementsAre("red", "red"));
  Call("forget_filter { group: 'g' topic: 't' filter: 'blue' }");
  EXPECT_THAT(Bodies(0, 2, red), ElementsAre("red"));
}

TEST_F(QueuesTest, ASeekMovesRunningConsumersAndOutlastsTheirCommits) {
  for (int i = 0; i < 3; ++i) SendTo(0, "m");
  CommitTo(0, 3);
  const auto pull = Post(admin, "pull_queue { group: 'g' topic: 't' offset: 3 wait_ms: 15000 }");
  Call("seek_group { group: 'g' topic: 't' to { offset: 1 } }");
  EXPECT_TRUE(replies[pull].pull_queue().moved());
  EXPECT_EQ(replies[pull].pull_queue().next_offset(), 1);
  OutliveTheLog();
  EXPECT_THAT(CommitTo(0, 3), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(Bodies(0, 1), SizeIs(2));
  Restart();
  EXPECT_THAT(CommitTo(0, 3), ElementsAre(3, 3, 3, 3));
}

TEST_F(QueuesTest, ALockHasOneHolderAlsoAcrossARestartAndASeek) {
  EXPECT_EQ(Lock("a"), 1);
  Advance(30s);
  EXPECT_EQ(Lock("a"), 1);
  Advance(30s);
  EXPECT_EQ(Lock("b"), 0);
  Restart();
  Call("seek_group { group: 'g' topic: 't' }");
  Lock("b", "unlock: true");
  EXPECT_EQ(Lock("b"), 0);
  Advance(40s);
  EXPECT_EQ(Lock("b"), 1);
  Lock("b", "unlock: true");
  EXPECT_EQ(Lock("a"), 1);
}

TEST_F(QueuesTest, MembersHearWhenAnotherJoinsOrItsSessionEnds) {
  const auto watch = [&] {
    const auto version = Call("join_group { group: 'g' client_id: 'a' }").join_group().version();
    return Post(
        admin,
        absl::Substitute("join_group { group: 'g' client_id: 'a' known_version: $0 wait_ms: 9000 }",
                         version));
  };
  const auto joined = watch();
  const SessionId other = Connect();
  EXPECT_FALSE(replies.contains(joined));
  Call(other, "join_group { group: 'g' client_id: 'b' }");
  EXPECT_THAT(replies[joined].join_group().client_ids(), ElementsAre("a", "b"));
  const auto left = watch();
  Disconnect(other);
  Settle();
  EXPECT_THAT(replies[left].join_group().client_ids(), ElementsAre("a"));
}

TEST_F(QueuesTest, AFailedMessageComesAgainThenDiesAndIsRedriven) {
  SendTo(1, "other");
  SendTo(0, "bad");
  const v1::PullQueueResponse first = TryPull(0, 0).pull_queue();
  EXPECT_FALSE(SendBack(first, "max_retries: 1").send_back().dead_letter());
  CommitTo(0, 2);
  CommitTo(1, 2);
  EXPECT_THAT(Bodies(0, 0, "", "%RETRY%g"), IsEmpty());
  Advance(10s);
  OutliveTheLog();
  const v1::PullQueueResponse again = TryPull(0, 0, "", "%RETRY%g").pull_queue();
  ASSERT_THAT(again.deliveries(), SizeIs(1));
  EXPECT_EQ(again.deliveries(0).stored().retries(), 1);
  EXPECT_EQ(again.deliveries(0).stored().transaction_id(),
            first.deliveries(0).stored().transaction_id());

  EXPECT_TRUE(SendBack(again, "max_retries: 1").send_back().dead_letter());
  const v1::ReadResponse letters = Call("read { topic: '%DLQ%g' owed_to: 'g' }").read();
  ASSERT_THAT(letters.deliveries(), SizeIs(1));
  EXPECT_EQ(letters.deliveries(0).dead_letter_of().ShortDebugString(), "topic: \"t\" offset: 1");
  EXPECT_EQ(Call("redrive { group: 'g' offsets: 0 }").redrive().count(), 1);
  EXPECT_THAT(Bodies(0, 1, "", "%RETRY%g"), ElementsAre("bad"));
}

TEST_F(QueuesTest, CopiesThatClientsGaveUpOnAllReturnAfterAChangeToLeases) {
  Offsets();
  for (const char* body : {"a", "b"}) {
    EXPECT_TRUE(Call("send_back { group: 'g' copy { message { topic: 't' body: '$0' } } }", body)
                    .send_back()
                    .dead_letter());
  }
  EXPECT_THAT(Pull(), IsEmpty());
  EXPECT_EQ(Call("redrive { group: 'g' offsets: [0, 1] }").redrive().count(), 2);
  EXPECT_THAT(Drain(), ElementsAre("a", "b"));
}

TEST_F(QueuesTest, AGroupChangesItsKindOnlyWhenNothingWouldReturnOrBeLost) {
  SendTo(0, "a");
  SendTo(1, "b");
  const std::vector<v1::Delivery> leased = Pull();
  Advance(10s);
  EXPECT_THAT(TryPull(0, 0), IsRefused(v1::Error::IN_USE, "with leases"));
  for (const v1::Delivery& delivery : leased) Ack(delivery);
  EXPECT_THAT(Offsets(), ElementsAre(2, 2, 2, 2));

  SendTo(0, "c");
  SendTo(1, "d");
  CommitTo(1, 4);
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' }"), IsRefused(v1::Error::IN_USE, "by queue"));
  CommitTo(0, 3);
  Bodies(0, 4);
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' }"), IsRefused(v1::Error::IN_USE, "by queue"));
  Advance(10s);
  Send("e");
  EXPECT_THAT(Drain(), ElementsAre("e"));
}

TEST_F(QueuesTest, RetriesTakeTheRightToEveryTopicOfTheirGroup) {
  Offsets();
  const SessionId own =
      Connect("access_key: 'k' grants { right: CONSUME topics: 't' groups: 'g' }");
  const std::string pull = "pull_queue { group: '$0' topic: '%RETRY%$0' }";
  EXPECT_THAT(Call(own, pull, "g"), IsAccepted());
  EXPECT_THAT(Call(own, pull, "h"), IsRefused(v1::Error::PERMISSION_DENIED, "consume"));
  const auto secret = TryPull(0, 0, "", "secret").pull_queue().topic_id();
  EXPECT_THAT(Call(own, pull, "g"), IsRefused(v1::Error::PERMISSION_DENIED, "every topic"));
  EXPECT_THAT(Call(own, "send_back { group: 'g' place { topic_id: $0 } }", secret),
              IsRefused(v1::Error::PERMISSION_DENIED, "topic of that message"));
}

TEST_F(QueuesTest, ARetryIsHiddenFromAKeyWithoutItsTopicByIdAndInAPullThatWaited) {
  Offsets();
  const SessionId own = Connect(
      "access_key: 'k' grants { right: CONSUME topics: 't' groups: 'g' } "
      "grants { right: INSPECT topics: 't' groups: '*' }");
  const auto pull = Post(own, "pull_queue { group: 'g' topic: '%RETRY%g' wait_ms: 9000 }");
  const std::string id = Call("send { messages { topic: 'secret' body: 's' } }").send().id();
  SendBack(TryPull(0, 0, "", "secret").pull_queue(), "max_retries: 1 delay_ms: 0");
  EXPECT_THAT(replies[pull], IsRefused(v1::Error::PERMISSION_DENIED, "every topic"));

  core::TransactionId of_copy = *core::TransactionId::Parse(id);
  ++of_copy.sequence;
  const std::string show = "get_transaction { id: '" + of_copy.ToString() + "' }";
  ASSERT_THAT(Call(show).get_transaction().messages(), SizeIs(1));
  EXPECT_THAT(Call(own, show), IsRefused(v1::Error::TRANSACTION_NOT_FOUND, "hidden"));
}

TEST_F(QueuesTest, ARetryStaysHiddenWhenItsGroupNoLongerReadsItsTopic) {
  Offsets();
  const SessionId own =
      Connect("access_key: 'k' grants { right: CONSUME topics: 't' groups: 'g' }");
  const std::string pull = "pull_queue { group: 'g' topic: '%RETRY%g' }";
  Call("send { messages { topic: 'secret' body: 's' } }");
  SendBack(TryPull(0, 0, "", "secret").pull_queue(), "max_retries: 1 delay_ms: 0");
  EXPECT_THAT(Call("delete_group { group: 'g' topic: 'secret' discard_owed: true }"), IsAccepted());
  const auto is_refused = IsRefused(v1::Error::PERMISSION_DENIED, "every topic");
  EXPECT_THAT(Call(own, pull), is_refused);

  const auto pull_later = [&] {
    OutliveTheLog();
    return Call(Connect("access_key: 'k' grants { right: CONSUME topics: 't' groups: 'g' }"), pull);
  };
  EXPECT_THAT(pull_later(), is_refused);
  Call("queue_offsets { group: 'g' topic: '%RETRY%g' commits { key: 0 value: 1 } }");
  EXPECT_THAT(pull_later(), IsAccepted());
}

TEST_F(QueuesTest, AHeldRetryStaysHiddenWhenRetentionEmptiesItsTopic) {
  Offsets();
  Call("send { messages { topic: 'secret' body: 'a' } messages { topic: 'secret' body: 'b' } }");
  const v1::PullQueueResponse pulled = TryPull(0, 0, "", "secret").pull_queue();
  SendBack(pulled, "max_retries: 1 delay_ms: 0");
  EXPECT_THAT(Call("send_back { group: 'g' place { topic_id: $0 offset: 1 } max_retries: 1 "
                   "delay_ms: 3600000 }",
                   pulled.topic_id()),
              IsAccepted());
  EXPECT_THAT(Call("delete_group { group: 'g' topic: 'secret' discard_owed: true }"), IsAccepted());
  Call("queue_offsets { group: 'g' topic: '%RETRY%g' commits { key: 0 value: 1 } }");
  OutliveTheLog();

  const core::Topic& retries = *broker->state().topics.Find("%RETRY%g");
  ASSERT_EQ(retries.first_offset, retries.next_offset);
  EXPECT_THAT(Call(Connect("access_key: 'k' grants { right: CONSUME topics: 't' groups: 'g' }"),
                   "pull_queue { group: 'g' topic: '%RETRY%g' }"),
              IsRefused(v1::Error::PERMISSION_DENIED, "every topic"));
}

TEST_F(QueuesTest, ARepeatedSendBackChangesNothingUntilASeek) {
  SendTo(0, "bad");
  const v1::PullQueueResponse pulled = TryPull(0, 0).pull_queue();
  const auto fail = [&] {
    EXPECT_TRUE(SendBack(pulled, "dead_letter: true").send_back().dead_letter());
    return SendBack(pulled, "max_retries: 1").send_back().copied_bytes();
  };
  const auto made = [&] { return std::pair(Group("%RETRY%g").lag(), Group("%DLQ%g").lag()); };
  EXPECT_GT(fail(), 0);
  EXPECT_EQ(fail(), 0);
  Restart();
  Advance(1h);
  EXPECT_EQ(fail(), 0);
  EXPECT_THAT(made(), ::testing::Pair(1, 1));
  Call("seek_group { group: 'g' topic: 't' }");
  EXPECT_GT(fail(), 0);
  EXPECT_THAT(made(), ::testing::Pair(2, 2));
}

TEST_F(QueuesTest, AConsumerThatOutlivesItsTopicSkipsNothingOfTheNextOne) {
  for (const char* mode : {"broadcast: true", ""}) {
    const std::uint64_t start = TryPull(0, 0, mode).pull_queue().end_offset();
    for (int i = 0; i < 2; ++i) SendTo(0, "old");
    for (int i = 0; i < 2; ++i) {
      EXPECT_THAT(Call("delete_topic { name: 't' discard_owed: true }"), IsAccepted());
      OutliveTheLog();
      if (i == 0) Call("create_topic { name: 't' }");
    }
    if (*mode == 0) {
      EXPECT_THAT(CommitTo(0, start + 2), ::testing::Each(start + 2));
    }
    for (const char* body : {"a", "b", "c"}) SendTo(0, body);
    Restart();
    EXPECT_THAT(Bodies(0, start + 2, mode), ElementsAre("a", "b", "c"));
  }
  EXPECT_EQ(Lag(), 3);
}

TEST_F(QueuesTest, ADeletedTopicsSuccessorMayHaveFewerQueues) {
  SendTo(3, "old");
  EXPECT_THAT(Bodies(3), ElementsAre("old"));
  Call("delete_topic { name: 't' discard_owed: true }");
  Call("create_topic { name: 't' queues: 2 }");
  SendTo(3, "new");
  Restart();
  EXPECT_THAT(Offsets(), ElementsAre(1, 1));
  EXPECT_THAT(Bodies(1, 1), ElementsAre("new"));
}

TEST_F(QueuesTest, ATopicThatRetentionHasEmptiedKeepsItsGroupsQueues) {
  SendTo(3, "old");
  CommitTo(3, 1);
  OutliveTheLog();
  ASSERT_EQ(Call("get_topic { name: 't' }").get_topic().topic().first_offset(), 1);
  Call("create_topic { name: 't' queues: 2 }");
  EXPECT_THAT(Offsets(), SizeIs(4));
}

TEST_F(QueuesTest, ACopyThatFailsAgainAfterARedriveIsNoRepeat) {
  Offsets();
  for (const int letter : {0, 1}) {
    Call("send_back { group: 'g' copy { message { topic: 't' origin { message_id: 'A' } } } }");
    EXPECT_EQ(Call("redrive { group: 'g' offsets: $0 }", letter).redrive().count(), 1);
  }
}

TEST_F(QueuesTest, AMembersFilterCountsBeforeItsFirstPull) {
  Offsets("filter {}");
  SendTo(0, "m", "tag: 'blue'");
  Restart();
  EXPECT_THAT(TryPull(0, 0, "filter { tags: 'red' }"), IsRefused(v1::Error::INVALID_FILTER, "'*'"));
}

TEST_F(QueuesTest, WhatAFilterSkipsIsCountedOnceAndIsNoDelivery) {
  const std::string red = "filter { tags: 'red' }";
  const auto send = [&] {
    for (const std::string tag : {"blue", "red", "blue"}) SendTo(0, tag, "tag: '" + tag + "'");
  };
  send();
  for (int i = 0; i < 2; ++i) EXPECT_THAT(Bodies(0, 0, red), ElementsAre("red"));
  EXPECT_EQ(Group().skipped(), 2);
  CommitTo(0, 3);
  EXPECT_EQ(Call("get_status {}").get_status().counters().delivered(), 1);
  send();
  Bodies(0, 3, red);
  OutliveTheLog();
  EXPECT_THAT(Bodies(0, 3, red), ElementsAre("red"));
  EXPECT_EQ(Group().skipped(), 4);
  EXPECT_EQ(Call("list_groups {}").list_groups().groups(0).filters(0).skipped(), 4);
}

TEST_F(QueuesTest, BothKindsOfPullsShareTheirLimits) {
  options.core.max_waiting_pull_bytes = 2 * kKiB;
  options.core.max_filter_jobs = 1;
  Restart();
  const std::string by_queue = "pull_queue { group: 'g' topic: 't' $0 }";
  const std::string leasing = "pull { group: 'h' topic: 't' $0 }";
  for (const std::string& pull : {by_queue, leasing})
    Post(admin, absl::Substitute(pull, "wait_ms: 9000"));
  for (const std::string& pull : {by_queue, leasing}) {
    EXPECT_THAT(Call(pull, "wait_ms: 9000"), IsRefused(v1::Error::LIMIT_REACHED, "2KiB"));
    EXPECT_THAT(Call(pull, ""), IsAccepted());
  }

  options.core.max_waiting_pull_bytes = kMiB;
  Restart();
  const std::string red = "wait_ms: 9000 filter { tags: 'red' }";
  const auto first = Post(admin, absl::Substitute(by_queue, red));
  const auto second = Post(admin, absl::Substitute(leasing, red));
  SendTo(0, "m", "tag: 'red'");
  EXPECT_THAT(replies[first].pull_queue().deliveries(), SizeIs(1));
  EXPECT_THAT(replies[second].pull().deliveries(), SizeIs(1));
}

TEST_F(QueuesTest, AGroupNeverReadsItsOwnDeadLettersByQueue) {
  EXPECT_THAT(TryPull(0, 0, "", "%DLQ%g"), IsRefused(v1::Error::IN_USE, "own dead letters"));
  EXPECT_THAT(Call("queue_offsets { group: 'g' topic: '%DLQ%g' }"),
              IsRefused(v1::Error::IN_USE, "own dead letters"));
}

TEST_F(QueuesTest, AWaitingPullOrALockKeepsAGroupsKind) {
  Post(admin, "pull { group: 'g' topic: 't' ad_hoc: true wait_ms: 9000 }");
  EXPECT_THAT(TryPull(0, 0), IsRefused(v1::Error::IN_USE, "with leases"));
  Advance(9s);
  EXPECT_EQ(Lock("a"), 1);
  Advance(30s);
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' }"), IsRefused(v1::Error::IN_USE, "by queue"));
  Advance(10s);
  EXPECT_THAT(Pull(), IsEmpty());
}

TEST_F(QueuesTest, AMessageThatAwaitsItsRetryIsOwed) {
  SendTo(0, "bad");
  SendBack(TryPull(0, 0).pull_queue(), "max_retries: 1 delay_ms: 60000");
  CommitTo(0, 1);
  Advance(10s);
  const v1::GroupInfo retries = Group("%RETRY%g");
  EXPECT_EQ(retries.lag(), 1);
  EXPECT_EQ(retries.retrying(), 1);
  EXPECT_THAT(Call("delete_group { group: 'g' }"), IsRefused(v1::Error::IN_USE, "--discard-owed"));
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' }"), IsRefused(v1::Error::IN_USE, "by queue"));
}

TEST_F(QueuesTest, RetriesThatOutliveTheirTopicAreAllRedriven) {
  // Each is of another topic "t".
  for (const char* body : {"a", "b"}) {
    SendTo(1, "other");
    SendTo(0, body);
    SendBack(TryPull(0, 0).pull_queue(), "max_retries: 1 delay_ms: 0");
    Call("delete_topic { name: 't' discard_owed: true }");
  }
  EXPECT_THAT(Pull(), IsEmpty());
  for (const int offset : {0, 1}) SendBack(TryPull(0, offset, "", "%RETRY%g").pull_queue(), "");
  EXPECT_EQ(Call("redrive { group: 'g' offsets: [0, 1] }").redrive().count(), 2);
  EXPECT_THAT(Drain(), ElementsAre("a", "b"));
}

TEST_F(QueuesTest, AFailingMessageCannotKeepTheStorageFull) {
  options.log.segment_size = 16 * kKiB;
  options.retention.size = 128 * kKiB;
  Restart();
  Offsets();
  const std::string send =
      "send { messages { topic: 't' queue: 0 body: '" + std::string(4000, 'x') + "' } }";
  while (!Call(send).has_error()) Advance(100ms);
  const v1::PullQueueResponse first = TryPull(0, 0).pull_queue();
  const auto is_full = IsRefused(v1::Error::STORAGE_FULL, "");
  EXPECT_THAT(SendBack(TryPull(0, 1).pull_queue(), "max_retries: 1"), is_full);
  for (int i = 0; i < 2; ++i) EXPECT_THAT(SendBack(first, "max_retries: 1"), IsAccepted());
  EXPECT_TRUE(SendBack(TryPull(0, 1).pull_queue(), "").send_back().dead_letter());
  EXPECT_EQ(Call("redrive { group: 'g' offsets: 0 }").redrive().count(), 1);
  CommitTo(0, first.end_offset());
  Advance(10s);
  EXPECT_THAT(Call(send), IsAccepted());
  EXPECT_THAT(Bodies(0, 0, "", "%RETRY%g"), SizeIs(2));
}

TEST_F(QueuesTest, OnlyWhatWasNotCommittedCountsAsExpired) {
  Call("configure_group { group: 'g' settings { let_expire: true } }");
  for (const int queue : {0, 1, 1, 1}) SendTo(queue, "m");
  CommitTo(1, 4);
  OutliveTheLog();
  EXPECT_EQ(Group().expired(), 1);
  for (int i = 0; i < 3; ++i) SendTo(0, "m");
  EXPECT_EQ(Lag(), 3);
}

TEST_F(QueuesTest, TheQueuesOfAllGroupsHaveALimit) {
  options.core.max_subscriptions = 3;
  Restart();
  Call("create_topic { name: 't' queues: 12 }");
  for (const char* group : {"a", "b"})
    EXPECT_THAT(Call("queue_offsets { group: '$0' topic: 't' }", group), IsAccepted());
  Restart();
  const auto is_refused =
      IsRefused(v1::Error::LIMIT_REACHED, "24 pairs of consumer group and queue");
  EXPECT_THAT(TryPull(0, 0), is_refused);
  EXPECT_THAT(Call("create_topic { name: 't' queues: 13 }"), is_refused);
  Call("delete_group { group: 'a' }");
  EXPECT_THAT(TryPull(0, 0), IsAccepted());
}

TEST_F(QueuesTest, AGroupShowsItsConsumerAndWhatWaitsForAnotherFilter) {
  Post(admin,
       "pull_queue { group: 'g' topic: 't' queue: 1 filter { tags: 'blue' } wait_ms: 9000 }");
  Post(admin, "pull_queue { group: 'g' topic: 't' queue: 1 broadcast: true wait_ms: 60000 }");
  const std::string forget = "forget_filter { group: 'g' topic: 't' filter: 'blue' }";
  EXPECT_THAT(Call(forget), IsRefused(v1::Error::IN_USE, "is pulling"));
  SendTo(0, "m", "tag: 'blue'");
  TryPull(0, 0, "filter { tags: 'red' }");
  Advance(20s);
  EXPECT_EQ(Group().unclaimed(), 1);
  EXPECT_TRUE(Group().has_consumer());
  Advance(10s);
  EXPECT_FALSE(Group().has_consumer());
  EXPECT_THAT(Call(forget), IsAccepted());
  Bodies(0, 0, "filter { tags: 'red' }");
  EXPECT_EQ(Group().unclaimed(), 0);
}

TEST_F(QueuesTest, AClientThatReadsNothingIsNotSentTheMembersForEachOfItsWaits) {
  const std::string join = "join_group { group: 'g' client_id: '$0$1' }";
  const std::string padding(250, 'x');
  std::uint64_t version = 0;
  for (int i = 0; i < 200; ++i) version = Call(join, padding, i).join_group().version();
  const SessionId idle = Connect();
  stalled.insert(idle);
  for (int i = 0; i < 1000; ++i)
    Post(idle,
         absl::Substitute("join_group { group: 'g' known_version: $0 wait_ms: 9000 }", version));
  Call(join, padding, 200);
  EXPECT_GT(std::ranges::count_if(replies,
                                  [](const auto& reply) {
                                    return reply.second.error().code() == v1::Error::RETRY_LATER;
                                  }),
            0);
}

}  // namespace
}  // namespace escrow::testing
