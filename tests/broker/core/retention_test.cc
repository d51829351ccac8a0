#include <deque>

#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class RetentionTest : public BrokerTest {
 protected:
  static constexpr std::uint64_t kLimit = 256 * kKiB;

  RetentionTest() {
    options.log.segment_size = 16 * kKiB;
    options.retention.size = kLimit;
  }

  v1::Reply TrySend(const std::string& topic) {
    return Call("send { messages { topic: '$0' body: '$1' } }", topic, std::string(4000, 'x'));
  }

  // Sends to a topic that nobody reads until the log has been replaced this many times.
  void TurnOver(int times) {
    for (std::uint64_t sent = 0; sent < times * kLimit; sent += 4000) {
      ASSERT_THAT(TrySend("noise"), IsAccepted());
      ASSERT_LT(LogBytes(), kLimit + 3 * options.log.segment_size);
    }
  }

  // Gives the number of messages that were taken.
  std::size_t SendUntilRefused(const std::string& topic) {
    std::size_t sent = 0;
    for (; sent < 10'000 && !TrySend(topic).has_error(); ++sent) Advance(100ms);
    return sent;
  }

  void KeepByAgeOnly() {
    options.retention.size = 0;
    Restart();
  }

  v1::TopicInfo Topic(const std::string& name) {
    return Call("get_topic { name: '$0' }", name).get_topic().topic();
  }
  v1::GroupInfo Group() { return Call("list_groups { group: 'g' }").list_groups().groups(0); }
};

TEST_F(RetentionTest, APendingHalfOutlivesManyTurnsAndNothingDecidedReturns) {
  Producer producer = Register("shop", 0);
  const std::string pending = Prepare(producer, "kept");
  const std::string decided = Prepare(producer, "gone");
  Rollback(decided);
  TurnOver(5);
  Restart();
  TurnOver(2);
  store.rows.clear();
  Restart();

  EXPECT_THAT(Call("list_transactions {}").list_transactions().transactions(), SizeIs(1));
  EXPECT_THAT(Commit(decided), IsRefused(v1::Error::TRANSACTION_NOT_FOUND, "retention"));
  EXPECT_THAT(Call("prepare { id: '$0' messages { topic: 't' } }", decided),
              IsRefused(v1::Error::STALE_ID, "too old"));
  EXPECT_THAT(Commit(pending), IsAccepted());
  EXPECT_THAT(Drain(), ElementsAre("kept"));
}

TEST_F(RetentionTest, TheIndexStaysBoundedToo) {
  TurnOver(3);
  const std::size_t rows = store.rows.size();
  TurnOver(12);
  EXPECT_LT(store.rows.size(), 2 * rows);
}

TEST_F(RetentionTest, AFewOwedMessagesAreWrittenForwardAndKeepTheirOffsetsAndLeases) {
  for (const char* body : {"acked", "leased", "acked too"}) Send(body);
  const std::vector<v1::Delivery> first = Pull();
  Ack(first[0]);
  Ack(first[2]);
  Send("unread");
  TurnOver(4);
  store.rows.clear();
  Restart();

  EXPECT_EQ(Topic("t").first_offset(), 1);
  EXPECT_EQ(Group().lag(), 2);
  EXPECT_THAT(Drain("newcomer"), ElementsAre("leased", "unread"));
  Advance(31s);
  const std::vector<v1::Delivery> second = Pull();
  ASSERT_THAT(second, SizeIs(2));
  EXPECT_EQ(second[0].attempt(), 2);
  EXPECT_EQ(second[0].released_at_ms(), first[1].released_at_ms());
  EXPECT_EQ(second[1].offset(), 3);
}

TEST_F(RetentionTest, AGroupThatIsDownIsNamedAtTheLimitAndLosesNothing) {
  Pull("billing");
  Producer producer = Register("shop", 0);
  const std::string pending = Prepare(producer, "late");
  const std::size_t sent = SendUntilRefused("t");
  Advance(24h * 5);

  EXPECT_THAT(TrySend("t"),
              IsRefused(v1::Error::STORAGE_FULL, "consumer group billing on topic t"));
  EXPECT_THAT(Call("get_status {}").get_status().storage().held_by(), HasSubstr("billing"));
  EXPECT_LT(LogBytes(), kLimit + kLimit / 4);
  EXPECT_THAT(Commit(pending), IsAccepted());
  EXPECT_THAT(Drain("billing"), SizeIs(sent + 1));
  Advance(1s);
  EXPECT_THAT(TrySend("t"), IsAccepted());
}

TEST_F(RetentionTest, UndecidedTransactionsThatFillTheLogAreNamed) {
  const std::string prepare = "prepare { group: 'shop' messages { topic: 't' body: '$0' } }";
  while (!Call(prepare, std::string(4000, 'x')).has_error()) Advance(100ms);
  EXPECT_THAT(TrySend("t"), IsRefused(v1::Error::STORAGE_FULL, "producer group shop"));
}

TEST_F(RetentionTest, AGroupThatLetsMessagesExpireHasThemCounted) {
  Send("leased");
  Pull();
  const std::size_t sent = SendUntilRefused("t") + 1;
  Call("configure_group { group: 'g' settings { let_expire: true } }");
  Advance(1s);
  TurnOver(2);
  Restart();
  EXPECT_EQ(Group().expired(), sent);
  EXPECT_EQ(Group().lag(), 0);
  Advance(1min);
  EXPECT_THAT(Drain(), IsEmpty());
}

TEST_F(RetentionTest, OutcomesAndMessagesLastForTheRetentionTimeEvenOnAnIdleBroker) {
  KeepByAgeOnly();
  Producer producer = Register("shop", 0);
  const std::string id = Prepare(producer, "old");
  Commit(id);
  Advance(71h);
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_COMMITTED);
  Advance(11h);
  EXPECT_THAT(Call("get_transaction { id: '$0' }", id),
              IsRefused(v1::Error::TRANSACTION_NOT_FOUND, "retention"));
  EXPECT_EQ(Topic("t").first_offset(), 1);
  EXPECT_THAT(Drain(), IsEmpty());
}

TEST_F(RetentionTest, AMessageIsAsOldAsItsReleaseAndNotItsHalf) {
  KeepByAgeOnly();
  Producer producer = Register("shop", 0);
  const std::string id = Prepare(producer, "slow");
  for (int i = 0; i < 10; ++i) TrySend("noise");
  Advance(70h);
  Commit(id);
  Advance(20h);
  EXPECT_EQ(Topic("noise").first_offset(), 10);
  EXPECT_THAT(Call("get_transaction { id: '$0' }", id).get_transaction().messages(), SizeIs(1));
  EXPECT_THAT(Drain(), ElementsAre("slow"));
}

TEST_F(RetentionTest, AnIdleBrokerStopsWriting) {
  options.retention.age = 1s;
  KeepByAgeOnly();
  Producer producer = Register("shop", 0);
  Prepare(producer, "abandoned");
  TrySend("noise");
  Advance(10s);
  const std::vector<std::string> files = disk.List("log").value();
  Advance(1min);
  EXPECT_EQ(disk.List("log").value(), files);
}

// It steps between any two jobs, so retention also goes on while a batch is being written.
struct SteppingHost : runtime::Executor, runtime::EffectSink {
  void Submit(runtime::Job job) override { jobs.push_back(std::move(job)); }
  void Deliver(core::Effect&& effect) override { reply = std::get<v1::Reply>(effect.message); }
  void Settle(runtime::Runtime& runtime) {
    for (runtime.Step(); !jobs.empty(); runtime.Step()) {
      runtime::Job job = std::move(jobs.front());
      jobs.pop_front();
      job.work();
      job.then();
    }
  }

  std::deque<runtime::Job> jobs;
  v1::Reply reply;
};

TEST_F(RetentionTest, ALogThatHasRoomForOneCheckpointIsNotFilledByTwo) {
  options.log.segment_size = 2 * kKiB;
  options.retention = {.age = 1s, .size = 16 * kKiB};
  broker.reset();
  SteppingHost host;
  const auto own = runtime::Runtime::Recover({disk, store, host, host}, options, now).value();
  const SessionId session{1};
  own->OpenSession(session, "client", nullptr);
  // Each send fills a segment, and the checkpoint grows to about two thirds of the limit.
  for (int i = 0; i < 80; ++i) {
    v1::Command command;
    v1::Message& message = *command.mutable_send()->add_messages();
    message.set_topic(std::string(100, 't') + std::to_string(i));
    message.mutable_body()->assign(options.log.segment_size, 'x');
    own->Execute(session, command);
    host.Settle(*own);
    for (int tick = 0; tick < 4; ++tick) {
      now = {.wall_ms = now.wall_ms + 2000, .steady = now.steady + 2s};
      own->SetTime(now);
      host.Settle(*own);
    }
    ASSERT_THAT(host.reply, IsAccepted()) << i;
  }
}

TEST_F(RetentionTest, ADamagedHalfDoesNotHoldRetentionBackAndIsStillReported) {
  Producer producer = Register("shop", 0);
  const std::string id = Prepare(producer, "rotten");
  DamageText("rotten");
  TurnOver(3);
  Restart();
  const v1::Reply shown = Call("get_transaction { id: '$0' }", id);
  ASSERT_THAT(shown.get_transaction().damaged(), SizeIs(1));
  EXPECT_THAT(shown.get_transaction().damaged(0).detail(), HasSubstr("00000.log at offset"));
}

TEST_F(RetentionTest, ASegmentDeletedByHandIsNoticed) {
  TurnOver(2);
  std::vector<std::string> names = disk.List("log").value();
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(".log"); });
  ASSERT_EQ(disk.Remove("log/" + names.front()), absl::OkStatus());
  ASSERT_EQ(disk.SyncDirectory("log"), absl::OkStatus());
  EXPECT_THAT(TryRestart().ToString(), HasSubstr("segments before this one are missing"));
}

TEST_F(RetentionTest, NearAFullDiskSendsAreRefusedAndFinishingGoesOn) {
  options.retention.disk_reserve = 128 * kKiB;
  disk.set_capacity(512 * kKiB);
  KeepByAgeOnly();
  Pull();
  Producer producer = Register("shop", 0);
  const std::string pending = Prepare(producer, "late");
  const std::size_t sent = SendUntilRefused("t");

  EXPECT_THAT(TrySend("t"), IsRefused(v1::Error::STORAGE_FULL, "disk is nearly full"));
  EXPECT_THAT(TrySend("t"), IsRefused(v1::Error::STORAGE_FULL, "consumer group g on topic t"));
  EXPECT_THAT(Commit(pending), IsAccepted());
  EXPECT_THAT(Drain(), SizeIs(sent + 1));
  Advance(5s);
  EXPECT_THAT(TrySend("t"), IsAccepted());
}

TEST_F(RetentionTest, AFullDiskTakesNothingEarlyThatNobodyHasReadAndChecksDoNotFillIt) {
  options.retention.disk_reserve = 128 * kKiB;
  disk.set_capacity(512 * kKiB);
  KeepByAgeOnly();
  Producer producer = Register("shop");
  const std::string pending = Prepare(producer, "in doubt", "other");
  const std::size_t sent = SendUntilRefused("t");
  Advance(1min);
  EXPECT_THAT(TrySend("t"), IsRefused(v1::Error::STORAGE_FULL, "topic t, which no group has read"));

  const std::uint32_t checks = Info(pending).checks();
  TakeChecks(producer);
  Advance(10min);
  EXPECT_GT(TakeChecks(producer).size(), 5);
  EXPECT_EQ(Info(pending).checks(), checks);
  EXPECT_THAT(Drain(), SizeIs(sent));
}

TEST_F(RetentionTest, WhatTemporaryGroupsHaveReadDoesNotFillTheDiskAndTheRestIsKept) {
  options.retention.disk_reserve = 128 * kKiB;
  disk.set_capacity(512 * kKiB);
  KeepByAgeOnly();
  const auto pass_through = [&](const char* group, const char* topic, const char* owner) {
    for (int sent = 0; sent < 150; ++sent) {
      ASSERT_THAT(TrySend(topic), IsAccepted());
      const v1::Reply got =
          Call("pull { group: '$0' topic: '$1' owner: '$2' }", group, topic, owner);
      Ack(got.pull().deliveries().at(0));
      Advance(100ms);
    }
  };
  const auto as_listener = [&](const char* command, const char* topic) {
    return Call("$0 { owner: 'a' group: '%TMP%a' topic: '$1' }", command, topic);
  };
  for (const char* body : {"glanced at", "unread"}) Send(body);
  as_listener("attach", "t");
  Call("pull { owner: 'a' group: '%TMP%a' topic: 't' max_messages: 1 }");
  as_listener("detach", "t");

  as_listener("attach", "news");
  pass_through("%TMP%a", "news", "a");
  as_listener("detach", "news");
  pass_through("g", "work", "");
  EXPECT_THAT(Drain(), ElementsAre("unread"));
}

TEST_F(RetentionTest, ManyTinyHalvesAreNamedAtTheLimitAndAreNotCopiedInVain) {
  Producer producer = Register("shop", 0);
  v1::Reply last;
  while (!last.has_error()) {
    for (int i = 0; i < 50; ++i)
      Post(admin, "prepare { id: '" + producer.NextId() + "' messages { topic: 't' } }");
    Advance(300ms);
    last = Call("prepare { id: '$0' messages { topic: 't' } }", producer.NextId());
  }
  EXPECT_THAT(last, IsRefused(v1::Error::STORAGE_FULL, "producer group shop"));
  EXPECT_EQ(broker->state().floor, LogPosition{});
}

TEST_F(RetentionTest, AReadOfTheLogKeepsWhatFollowsItForAMinute) {
  TurnOver(1);
  const v1::ReadLogResponse first = Call("read_log {}").read_log();
  EXPECT_THAT(first.segment_header(), SizeIs(storage::kSegmentHeaderSize));
  while (!TrySend("noise").has_error()) {
  }
  EXPECT_EQ(Call("read_log { position: $0 }", first.position()).read_log().data(), first.data());
  Advance(61s);
  EXPECT_THAT(Call("read_log { position: $0 }", first.position()),
              IsRefused(v1::Error::INVALID_ARGUMENT, "outside the log"));
  EXPECT_THAT(TrySend("noise"), IsAccepted());
}

}  // namespace
}  // namespace escrow::testing
