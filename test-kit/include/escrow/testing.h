// The real broker inside a unit test: no process, socket or sleep.
//
//   escrow::testing::InProcessBroker broker;
//   escrow::Producer producer = broker.NewProducer({.group = "orders", .on_check = LookUpOrder});
//   broker.DropRequest(escrow::testing::Call::kDecide);
//   PlaceOrder(producer);
//   broker.Advance(std::chrono::seconds(6));  // The check-back is made and answered.
//   EXPECT_EQ(broker.Messages("orders").size(), 1);
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "escrow/consumer.h"
#include "escrow/producer.h"

namespace escrow::testing {

class InProcessNetwork;

enum class Call : std::uint8_t { kSend, kPrepare, kDecide, kAck };

enum class TransactionState : std::uint8_t {
  kNotFound,
  kPending,
  kParked,
  kCommitted,
  kRolledBack
};

// As the flags of escrow-broker with these names.
struct BrokerOptions {
  std::chrono::milliseconds check_after = std::chrono::seconds(6);
  std::chrono::milliseconds check_interval = std::chrono::seconds(5);
  std::chrono::milliseconds check_interval_max = std::chrono::minutes(1);
  std::uint32_t max_checks = 15;
};

// Thread-safe. Its clients may outlive it. Its clock starts at the present and then moves only by
// `Advance`, so a `Pull` that is to return empty needs a `wait` of 0.
class InProcessBroker {
 public:
  explicit InProcessBroker(const BrokerOptions& options = {});

  // `brokers` may be left empty. Bad options throw absl::BadStatusOrAccess.
  Producer NewProducer(ProducerOptions options) const;
  Consumer NewConsumer(ConsumerOptions options) const;
  // For code that connects by itself: with these options, any address leads here.
  ConnectionOptions connection() const;

  // Lets time pass. Each check that falls due is answered before the clock goes on; one whose
  // callback blocks for 10 real seconds counts as silence.
  void Advance(std::chrono::milliseconds duration);
  std::chrono::system_clock::time_point now() const;

  // The next such call never arrives, or takes effect and is never answered. Either way its caller
  // gets `kOutcomeUnknown` at once, as if its time-out had run out.
  void DropRequest(Call call);
  void DropReply(Call call);

  TransactionState StateOf(const std::string& transaction_id) const;
  // The ids of the pending and parked transactions, oldest first.
  std::vector<std::string> Undecided() const;
  // What has been released to the topic, in order.
  std::vector<StoredMessage> Messages(const std::string& topic) const;

 private:
  std::shared_ptr<InProcessNetwork> network_;
};

}  // namespace escrow::testing
