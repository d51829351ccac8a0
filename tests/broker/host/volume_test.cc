// A real broker with its default settings, on a small volume that has just been mounted.
#include "tests/broker/host/volume.h"

#include <functional>

#include "common/units.h"
#include "tests/broker/host/sdk_client.h"

namespace escrow::testing {
namespace {

namespace fs = std::filesystem;
using std::chrono_literals::operator""ms;
using ::testing::HasSubstr;

// The index of these is as large as their log.
Message TinyEvent(std::size_t number) {
  const std::string text = std::to_string(number);
  return {.topic = "orders",
          .keys = {"order-" + text, "customer-" + text},
          .event = Event{.source = "shop", .id = text, .type = "placed"}};
}

Message LargeOrder(std::size_t number) { return NumberedOrder(static_cast<int>(number), 8 * kKiB); }

class Served {
 public:
  explicit Served(std::uint64_t bytes) : volume(bytes) {}

  // Gives the number of messages that were taken.
  std::size_t SendUntilFull(const std::function<Message(std::size_t)>& make) {
    constexpr std::size_t kBatch = 250;
    for (std::size_t sent = 0;; sent += kBatch) {
      std::vector<Message> batch(kBatch);
      for (std::size_t i = 0; i < kBatch; ++i) batch[i] = make(sent + i);
      const absl::Status status = producer.SendBatch(std::move(batch)).status();
      if (status.ok()) continue;
      EXPECT_THAT(status, FailsAs(ErrorKind::kStorageFull, "disk is nearly full"));
      return sent;
    }
  }

  Pulled Pull(const std::string& topic = "orders", std::uint32_t most = 4096) {
    return consumer.Pull(topic, {.max_messages = most, .wait = {}}).value();
  }

  // Gives back all that it is handed, until it is handed nothing.
  void Fail() {
    for (Pulled pulled = Pull(); !pulled.deliveries.empty(); pulled = Pull()) {
      ASSERT_THAT(consumer.Nack(ReceiptsOf(pulled), 0ms), Succeeds());
    }
  }

  void ExpectToDrain(std::size_t count, const std::vector<std::string>& topics = {"orders"},
                     std::uint32_t per_pull = 4096) {
    for (std::size_t before = 0; count > 0 && count != std::exchange(before, count);) {
      std::ignore = WaitUntil([&] {
        for (const std::string& topic : topics) {
          const Pulled pulled = Pull(topic, per_pull);
          if (pulled.deliveries.empty()) continue;
          EXPECT_THAT(consumer.Ack(ReceiptsOf(pulled)), Succeeds());
          count -= pulled.deliveries.size();
        }
        return count != before;
      });
    }
    EXPECT_EQ(count, 0);
    EXPECT_TRUE(WaitUntil([&] { return producer.Send(NumberedOrder(-1, 100)).ok(); }));
  }

  ProcessResult Ctl(std::vector<std::string> args, const Volume& on) const {
    args.insert(args.begin(), BinaryPath("escrowctl"));
    return RunProcess(on.Enter(args), {.environment = {{"ESCROW_BROKER", broker.address()}}});
  }

  Volume volume;
  BrokerProcess broker{{}, volume.Launcher()};
  Producer producer = ProducerOf(broker);
  Consumer consumer = ConsumerOf(broker);
};

void FillAndDrainTinyEvents(std::uint64_t bytes, std::uint32_t per_pull) {
  Served served(bytes);
  const std::size_t sent = served.SendUntilFull(TinyEvent);
  ::testing::Test::RecordProperty("sent", std::to_string(sent));
  served.ExpectToDrain(sent, {"orders"}, per_pull);
  const auto later = [&](std::size_t number) { return TinyEvent(sent + number); };
  std::size_t again = 0;
  // The index's space comes back too.
  EXPECT_TRUE(WaitUntil([&] {
    again += served.SendUntilFull([&](std::size_t number) { return later(again + number); });
    return again > sent * 2 / 3;
  })) << again
      << " after " << sent;
  served.broker.Kill();
  served.broker.Start();
  served.ExpectToDrain(again + 1);
}

TEST(VolumeTest, TinyEventsFillItAndDrainingFreesIt) { FillAndDrainTinyEvents(28 * kMiB, 4096); }

TEST(VolumeTest, AConsumerThatKeepsFailingIsSlowedAndThenDrainsIt) {
  Served served(24 * kMiB);
  ASSERT_EQ(served.Ctl({"group", "set", "billing", "--max-attempts", "0"}, served.volume).exit_code,
            0);
  const std::size_t sent = served.SendUntilFull(TinyEvent);
  // Or it would take a million failures to get there.
  served.volume.Take(7 * kMiB);
  served.Fail();
  EXPECT_THAT(served.producer.Send(TinyEvent(sent)),
              FailsAs(ErrorKind::kStorageFull, "few deliveries"));
  served.volume.GiveBack();
  served.ExpectToDrain(sent);
}

TEST(VolumeTest, FilledToTheLastByteWhileDownItStartsAndDrains) {
  for (const bool loses_index : {false, true}) {
    Served served(48 * kMiB);
    const std::size_t sent = served.SendUntilFull(LargeOrder);
    served.broker.Kill();
    if (loses_index) fs::remove_all(served.volume.outer_path() / "index");
    served.volume.TakeAll();
    served.broker.Start();
    served.ExpectToDrain(sent);
  }
}

TEST(VolumeTest, WithEvenItsReserveGoneItStaysUpAndGoesOnOnceThereIsRoom) {
  Served served(48 * kMiB);
  const std::size_t sent = served.SendUntilFull(LargeOrder);
  // An idle broker, since a write that is under way cannot be held back.
  ASSERT_EQ(served.broker.Stop(), 0);
  served.broker.Start();
  ASSERT_TRUE(WaitUntil([&] {
    served.volume.TakeAll();
    EXPECT_THAT(served.Ctl({"status"}, served.volume).out, HasSubstr("disk is nearly full"));
    return !fs::exists(served.volume.outer_path() / "log.ballast") &&
           served.volume.free_bytes() == 0;
  }));
  EXPECT_EQ(served.broker.Stop(), 0);
  served.volume.TakeAll();
  served.broker.Start();
  EXPECT_THAT(served.Ctl({"status"}, served.volume).out, HasSubstr("disk is nearly full"));
  served.volume.GiveBack();
  served.ExpectToDrain(sent);
}

TEST(VolumeTest, EveryCommandThatTakesADirectoryWorksOnIt) {
  Served served(64 * kMiB);
  ASSERT_THAT(served.producer.Send(NumberedOrder(1, 100)), Succeeds());
  const Volume other(64 * kMiB);
  ASSERT_NE(RunProcess(other.Enter({"ls", other.path() / "lost+found"})).exit_code, 0);
  ASSERT_NE(RunProcess(other.Enter({"mkdir", other.path().parent_path() / "new"})).exit_code, 0);

  const ProcessResult backup = served.Ctl({"backup", other.path()}, other);
  ASSERT_EQ(backup.exit_code, 0) << backup;
  // The index may have a volume of its own.
  fs::create_directories(other.outer_path() / "index/lost+found/kept");
  // Damage that only a repair mends.
  const fs::path segment = other.outer_path() / "log/00000000000000000000.log";
  WriteFile(segment, "spoilt" + ReadFile(segment).substr(6));
  for (std::vector<std::string> args : std::vector<std::vector<std::string>>{
           {"log", "repair", "--yes"}, {"log", "verify"}, {"log", "dump"}}) {
    args.insert(args.end(), {"--data-dir", other.path()});
    const ProcessResult result = served.Ctl(args, other);
    EXPECT_EQ(result.exit_code, 0) << result;
  }
  const BrokerProcess restored({}, other.Launcher());
  EXPECT_EQ(ConsumerOf(restored).Read("orders").value().deliveries.size(), 1);
  EXPECT_TRUE(fs::exists(other.outer_path() / "index/lost+found/kept"));
}

}  // namespace
}  // namespace escrow::testing
