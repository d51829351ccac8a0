#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class FullDiskTest : public BrokerTest {
 protected:
  static constexpr std::uint64_t kReserve = 256 * kKiB;
  static constexpr std::uint64_t kCapacity = 2 * kReserve;

  FullDiskTest() {
    options.log.segment_size = 16 * kKiB;
    options.retention.disk_reserve = kReserve;
    disk.set_capacity(kCapacity);
  }

  v1::Reply TrySend() {
    return Call("send { messages { topic: 't' body: '$0' } }", std::string(1000, 'x'));
  }

  // Gives the number of messages that group g is owed.
  std::size_t Fill() {
    Pull();
    Call("configure_group { group: 'g' settings { max_attempts: 0 } }");
    std::size_t sent = 0;
    while (!TrySend().has_error()) ++sent;
    return sent;
  }

  std::vector<v1::Delivery> AwaitDeliveries(int lease_ms) {
    const std::uint64_t request = Post(
        admin,
        absl::Substitute("pull { group: 'g' topic: 't' wait_ms: 300000 lease_ms: $0 }", lease_ms));
    for (Settle(); !replies.contains(request);) StepToward(core::kNever);
    const v1::Reply reply = replies.extract(request).mapped();
    EXPECT_THAT(reply, IsAccepted());
    return {reply.pull().deliveries().begin(), reply.pull().deliveries().end()};
  }

  void ExpectToDrain(std::size_t owed) {
    for (const core::Deadline end = now.steady + 1h; owed > 0 && now.steady < end;) {
      for (const v1::Delivery& delivery : AwaitDeliveries(30'000)) {
        Ack(delivery);
        --owed;
      }
    }
    EXPECT_EQ(owed, 0);
    Advance(5s);
    EXPECT_THAT(TrySend(), IsAccepted());
  }

  void LeaveOnly(std::uint64_t bytes) {
    disk.set_capacity(disk.used_bytes() + bytes);
    Advance(2min);
  }
};

TEST_F(FullDiskTest, ANackWorksAndItsReasonTakesNoneOfTheReserve) {
  Fill();
  LeaveOnly(kReserve / 2);
  const v1::Delivery delivery = AwaitDeliveries(30'000).at(0);
  EXPECT_THAT(Call("nack { receipts: '$0' reason: 'why' }", delivery.receipt()), IsAccepted());
  const v1::Reply traced = Call("trace { key_or_id: '$0' }", delivery.stored().transaction_id());
  const v1::Fate& fate = traced.trace().transactions().at(0).messages(0).groups(0).now();
  EXPECT_EQ(fate.state(), v1::Fate::RETRYING);
  EXPECT_EQ(fate.reason(), "");
}

TEST_F(FullDiskTest, DeadLettersRepeatNoReasonInTheReserve) {
  for (int i = 0; i < 200; ++i) Send("fails");
  const v1::Reply pulled = Call("pull { group: 'g' topic: 't' max_messages: 200 }");
  std::string receipts;
  for (const v1::Delivery& delivery : pulled.pull().deliveries()) {
    receipts += "receipts: '" + delivery.receipt() + "' ";
  }
  ASSERT_THAT(Call("nack { $0 delay_ms: 600000 reason: '$1' }", receipts, std::string(512, 'x')),
              IsAccepted());
  Fill();
  ASSERT_THAT(Call("configure_group { group: 'g' settings { max_attempts: 1 } }"), IsAccepted());
  // Less than the reasons would take.
  LeaveOnly(kReserve / 3);
  Advance(10min);
  const v1::Reply read = Call("read { topic: '%DLQ%g' max_messages: 256 with_deaths: true }");
  ASSERT_THAT(read.read().deliveries(), SizeIs(200));
  for (const v1::Delivery& letter : read.read().deliveries()) {
    EXPECT_EQ(letter.death().cause(), v1::Death::EXHAUSTED);
    EXPECT_EQ(letter.death().reason(), "");
  }
}

TEST_F(FullDiskTest, AConsumerThatFailsForHoursLeavesRoomToDrain) {
  const std::size_t sent = Fill();
  for (const core::Deadline end = now.steady + 2h; now.steady < end;) {
    std::string receipts;
    for (const v1::Delivery& delivery : AwaitDeliveries(30'000)) {
      receipts += "receipts: '" + delivery.receipt() + "' ";
    }
    if (receipts.empty()) continue;
    ASSERT_THAT(Call("nack { $0 delay_ms: 0 }", receipts), IsAccepted());
  }
  EXPECT_THAT(TrySend(), IsRefused(v1::Error::STORAGE_FULL, "few deliveries"));
  ExpectToDrain(sent);
}

TEST_F(FullDiskTest, ProducersThatKeepWritingNothingUsefulLeaveRoomToDecideAndDrain) {
  Producer producer = Register("p");
  const std::string undecided = Prepare(producer, "half");
  const std::string rolled_back = Prepare(producer, "half");
  Rollback(rolled_back);
  const std::size_t sent = Fill();
  for (int round = 0; round < 3000; ++round) {
    Rollback(producer.NextId());
    Commit(rolled_back);
    const SessionId session = Connect();
    Call(session, "register_producer { group: 'restarting' }");
    Disconnect(session);
  }
  EXPECT_THAT(Commit(rolled_back), IsRefused(v1::Error::RETRY_LATER, "nearly full"));
  EXPECT_THAT(Call(Connect(), "register_producer { group: 'p' }"), IsAccepted());
  EXPECT_THAT(Commit(undecided), IsAccepted());
  ExpectToDrain(sent + 1);

  // The next shortage begins with a full ration.
  LeaveOnly(kReserve / 3);
  for (int round = 0; round < 10; ++round) EXPECT_THAT(Rollback(producer.NextId()), IsAccepted());
}

TEST_F(FullDiskTest, OwnersComeBackToAFullDiskAndTheirEndFreesIt) {
  const char* attach = "attach { owner: 'a' group: '%TMP%q' topic: '%TMP%q' $0 }";
  const SessionId first = Connect();
  Call(first, attach, "");
  const char* send = "send { messages { topic: '%TMP%q' body: '$0' } }";
  while (!Call(send, std::string(1000, 'x')).has_error()) continue;
  LeaveOnly(0);
  Disconnect(first);
  const SessionId second = Connect();
  EXPECT_THAT(Call(second, attach, "resume: true"), IsAccepted());
  EXPECT_THAT(Call("attach { owner: 'b' group: 'n' }"), IsRefused(v1::Error::RETRY_LATER, "full"));

  disk.set_capacity(kCapacity);
  Advance(1min);
  EXPECT_THAT(TrySend(), IsRefused(v1::Error::STORAGE_FULL, ""));
  Disconnect(second);
  Advance(20s);
  EXPECT_THAT(TrySend(), IsAccepted());
}

TEST_F(FullDiskTest, OwnersThatComeAndGoLeaveRoomToDrain) {
  const std::size_t sent = Fill();
  for (int round = 0; round < 3000; ++round) {
    Call("attach { owner: 'a' group: '%TMP%h' topic: 't' }");
    Call("detach { owner: 'a' group: '%TMP%h' topic: 't' }");
  }
  EXPECT_THAT(Call("attach { owner: 'a' group: 'g' topic: 't' }"), IsAccepted());
  ExpectToDrain(sent);
}

TEST_F(FullDiskTest, LeasesThatRunOutForHoursLeaveRoomToDrain) {
  const std::size_t sent = Fill();
  for (const core::Deadline end = now.steady + 2h; now.steady < end;) AwaitDeliveries(100);
  EXPECT_THAT(TrySend(), IsRefused(v1::Error::STORAGE_FULL, "few deliveries"));
  ExpectToDrain(sent);
}

TEST_F(FullDiskTest, TheBallastLetsAGroupDrainADiskThatAnotherProgramHasFilled) {
  const std::size_t sent = Fill();
  LeaveOnly(disk.ballast());
  EXPECT_EQ(disk.ballast(), 0);
  const core::Deadline began = now.steady;
  EXPECT_THAT(Drain(), SizeIs(sent));
  EXPECT_EQ(now.steady, began) << "a group that acknowledges is not slowed";
  Advance(5s);
  EXPECT_THAT(TrySend(), IsAccepted());
  EXPECT_GT(disk.ballast(), 0);
}

TEST_F(FullDiskTest, WithoutAnyRoomNothingIsWrittenUntilThereIsSome) {
  Producer producer = Register("shop");
  const std::string pending = Prepare(producer, "late");
  const std::size_t sent = Fill();
  const v1::Delivery leased = Pull().front();
  LeaveOnly(0);
  const std::uint64_t changes = disk.changes();
  Advance(1h);
  EXPECT_THAT(Commit(pending), IsRefused(v1::Error::RETRY_LATER, "disk is full"));
  EXPECT_THAT(Call("ack { receipts: '$0' }", leased.receipt()),
              IsRefused(v1::Error::RETRY_LATER, "disk is full"));
  EXPECT_EQ(Info(pending).state(), v1::TRANSACTION_STATE_PENDING);
  EXPECT_EQ(disk.changes(), changes);

  disk.set_capacity(kCapacity);
  Advance(1s);
  EXPECT_THAT(Commit(pending), IsAccepted());
  ExpectToDrain(sent + 1);
}

TEST_F(FullDiskTest, AnIndexWithoutRoomHoldsUpNeitherAStartNorRetention) {
  const std::size_t sent = Fill();
  store.rows.clear();
  store.is_full = true;
  Restart();
  ExpectToDrain(sent);
  EXPECT_TRUE(broker->IsSettled());
  EXPECT_THAT(store.rows, IsEmpty());
  Restart();
  store.is_full = false;
  Advance(5s);
  EXPECT_THAT(store.rows, ::testing::Not(IsEmpty()));
  EXPECT_EQ(broker->failure(), absl::OkStatus());
  EXPECT_THAT(Drain(), SizeIs(1));
}

TEST_F(FullDiskTest, TheDefaultReserveGrowsWithTheBacklog) {
  options.retention.disk_reserve = 0;
  disk.set_capacity(64 * kMiB);
  Restart();
  const auto reserve = [this] {
    Advance(1s);
    return Call("get_status {}").get_status().storage().reserve_bytes();
  };
  Pull();
  for (int i = 0; i < 100; ++i) TrySend();
  EXPECT_EQ(reserve(), (16 * kMiB) + (100 * 192));
  Drain();
  EXPECT_EQ(reserve(), 16 * kMiB);
}

}  // namespace
}  // namespace escrow::testing
