// SIGKILL at random moments under load, while retention turns the log over.
#include <array>
#include <atomic>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "tests/broker/host/sdk_client.h"
#include "tests/broker/host/wire_client.h"

namespace escrow::testing {
namespace {

using std::chrono_literals::operator""ms;

// An order's number tells what becomes of it, so a checker needs no database.
enum class Fate : std::uint8_t { kSent, kCommitted, kRolledBack, kCheckCommits, kCheckRollsBack };

Fate FateOf(int number) { return static_cast<Fate>(number % 5); }

bool IsToArrive(int number) {
  return FateOf(number) != Fate::kRolledBack && FateOf(number) != Fate::kCheckRollsBack;
}

class CrashTest : public ::testing::Test {
 protected:
  // The SDK repeats a request across restarts, so the only error is a refusal for lack of room.
  void PlaceOrder() {
    const int number = next_number++;
    const Message order = NumberedOrder(number, 100 + number * 37 % 3000);
    const absl::Status status =
        FateOf(number) == Fate::kSent ? producer.Send(order).status() : Transact(number, order);
    if (KindOf(status) == ErrorKind::kStorageFull) return;
    ASSERT_THAT(status, Succeeds()) << "order " << number;
    ++placed;
    const std::lock_guard lock(mutex);
    if (IsToArrive(number)) promised.insert(number);
  }

  absl::Status Transact(int number, const Message& order) {
    absl::StatusOr<Prepared> half = producer.Prepare(order);
    if (half.ok() && FateOf(number) == Fate::kCommitted) {
      EXPECT_THAT(half->Commit(), Succeeds());
    } else if (half.ok() && FateOf(number) == Fate::kRolledBack) {
      EXPECT_THAT(half->Rollback(), Succeeds());
    }
    return half.status();
  }

  void ConsumeSome() {
    const absl::StatusOr<Pulled> pulled = consumer.Pull("orders", {.wait = 20ms, .lease = 300ms});
    ASSERT_THAT(pulled, Succeeds());
    EXPECT_TRUE(pulled->damaged.empty());
    if (pulled->deliveries.empty()) return;
    for (const Delivery& delivery : pulled->deliveries) {
      const int number = NumberOf(delivery.message());
      EXPECT_TRUE(acknowledged.insert(number).second) << "order " << number << " came again";
    }
    ASSERT_THAT(consumer.Ack(ReceiptsOf(*pulled)), Succeeds());
  }

  template <typename Step>
  static std::jthread Repeating(Step step) {
    return std::jthread([step](const std::stop_token& stop) {
      while (!stop.stop_requested() && !HasFailure()) step();
    });
  }

  v1::TopicInfo Orders() const {
    return CallUnary(broker.address(), &v1::Admin::Stub::GetTopic, "name: 'orders'")
        .response.topic();
  }

  BrokerProcess broker{{"--segment-size=16KiB", "--retention-size=512KiB", "--check-after=20ms",
                        "--check-interval-max=20ms", "--max-checks=1000000"}};
  Consumer consumer = ConsumerOf(broker);
  Producer producer = ProducerOf(broker, [](const Check& check) {
    return IsToArrive(NumberOf(check.messages.at(0))) ? Commit() : Rollback();
  });
  std::atomic<int> next_number = 0;
  std::atomic<int> placed = 0;
  std::mutex mutex;
  std::set<int> promised;
  std::set<int> acknowledged;
};

TEST_F(CrashTest, WhatWasConfirmedIsDeliveredAndNothingElse) {
  constexpr int kKills = 25;
  constexpr int kThreads = 8;
  {
    const std::jthread consuming = Repeating([this] { ConsumeSome(); });
    std::array<std::jthread, kThreads> producing;
    for (std::jthread& thread : producing) thread = Repeating([this] { PlaceOrder(); });
    std::minstd_rand random(1);
    for (int kill = 0; kill < kKills && !HasFailure(); ++kill) {
      // Every fifth run is killed as soon as it serves.
      const int goal = placed + (kill % 5 == 4 ? 0 : 50 + static_cast<int>(random() % 150));
      EXPECT_TRUE(WaitUntil([&] { return placed >= goal || HasFailure(); }));
      broker.Kill();
      broker.Start();
    }
  }
  EXPECT_TRUE(WaitUntil([&] {
    ConsumeSome();
    const v1::TopicInfo orders = Orders();
    return HasFailure() || (orders.pending() == 0 && acknowledged.size() >= orders.messages());
  }));
  EXPECT_EQ(acknowledged, promised);
  EXPECT_EQ(Orders().messages(), promised.size());
  EXPECT_GT(Orders().first_offset(), 0) << "Retention never ran.";
}

}  // namespace
}  // namespace escrow::testing
