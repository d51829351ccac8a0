// A real broker, a proxy before it, and ways to see what it holds.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "escrow/consumer.h"
#include "escrow/producer.h"
#include "escrow/v1/broker.pb.h"
#include "tests/sdk/matchers.h"
#include "tests/support/broker_process.h"
#include "tests/support/fault_proxy.h"
#include "tests/support/wait.h"

namespace escrow::testing {

// Values that callbacks add on other threads.
template <typename Value>
class Collected {
 public:
  void Add(Value value) {
    const std::lock_guard lock(mutex_);
    values_.push_back(std::move(value));
  }
  // A completion callback that adds its result.
  auto Sink() {
    return [this](Value value) { Add(std::move(value)); };
  }
  std::vector<Value> values() const {
    const std::lock_guard lock(mutex_);
    return values_;
  }
  std::size_t size() const {
    const std::lock_guard lock(mutex_);
    return values_.size();
  }
  [[nodiscard]] bool WaitFor(std::size_t count) const {
    return WaitUntil([&] { return size() >= count; });
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Value> values_;
};

// Holds callbacks up until the test lets them go on.
class Gate {
 public:
  void Pass() {
    ++arrivals_;
    EXPECT_TRUE(WaitUntil([this] { return open_.load(); }));
  }
  void Open() { open_ = true; }
  int arrivals() const { return arrivals_; }
  [[nodiscard]] bool WaitForArrivals(int count) const {
    return WaitUntil([&] { return arrivals_ >= count; });
  }

 private:
  std::atomic<int> arrivals_ = 0;
  std::atomic<bool> open_ = false;
};

class SdkTest : public ::testing::Test {
 protected:
  // Checks come at once and often, but only for transactions prepared with this.
  static constexpr PrepareOptions kCheckSoon{.check_after = std::chrono::milliseconds(1)};

  SdkTest();
  explicit SdkTest(std::vector<std::string> broker_flags);

  static Message Order(std::string body) { return {.topic = "orders", .body = std::move(body)}; }

  // Unless the options say otherwise: at the broker itself, in the groups "shop" and "billing".
  Producer NewProducer(ProducerOptions options = {}) const;
  Consumer NewConsumer(ConsumerOptions options = {}) const;

  // All that the topic "orders" holds, in order.
  std::vector<std::string> Bodies() const;
  v1::GetTransactionResponse Show(const std::string& id) const;
  v1::TransactionState StateOf(const std::string& id) const;
  [[nodiscard]] bool WaitForState(const std::string& id, v1::TransactionState state) const;
  // Whether a check of it was answered "unknown", with `detail` in the text.
  [[nodiscard]] bool WaitForUnknown(const std::string& id, const std::string& detail) const;
  std::uint64_t Undecided() const;
  // The group "billing" on the topic "orders".
  v1::GroupInfo Billing() const;

  // One command on a stream of its own. `Ask` throws if it is refused.
  v1::Reply Ask(v1::Command::RequestCase type, const google::protobuf::MessageLite& request) const;
  absl::StatusOr<v1::Reply> TryAsk(v1::Command::RequestCase type,
                                   const google::protobuf::MessageLite& request) const;

  BrokerProcess broker;
  FaultProxy proxy;
};

}  // namespace escrow::testing
