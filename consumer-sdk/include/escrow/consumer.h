// Receiving: subscriptions, leased pulls, and replay.
//
//   auto consumer =
//       escrow::Consumer::Connect({.brokers = {"localhost:8081"}, .group = "billing"}).value();
//   auto subscription = consumer.Subscribe("orders", {.concurrency = 8}, [](const auto& order) {
//     return Invoice(order.body()) ? escrow::Ack() : escrow::Retry();
//   });
//
// Delivery is at least once: a message returns until the broker has its ack.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/connection_options.h"
#include "escrow/delivery.h"
#include "escrow/errors.h"
#include "escrow/subscription.h"

namespace escrow {

struct ConsumerOptions {
  // HOST:PORT addresses, tried in turn.
  std::vector<std::string> brokers;
  // The consumers of one group compete for a topic's messages; each group gets them all.
  // `Read` needs none, and nor do temporary subscriptions.
  std::string group;
  ConnectionOptions connection;
};

struct PullOptions {
  // Up to 4,096.
  std::uint32_t max_messages = 32;
  // Up to 4 MiB. The first message is delivered whatever its size.
  std::uint32_t max_bytes = std::uint32_t{1} << 20;
  // How long to wait for a first message, up to 5 minutes. It starts anew after a reconnect.
  std::chrono::milliseconds wait = std::chrono::seconds(20);
  // How long the messages are kept from the group's other consumers, up to 12 hours.
  std::chrono::milliseconds lease = std::chrono::seconds(30);
  // Where the group starts if it has not read the topic before.
  Start start;
  Filter filter;
  // The leases end as soon as the connection does; see `SubscribeOptions`.
  bool return_on_disconnect = false;
};

// Both lists are empty if the wait ran out.
struct Pulled {
  std::vector<Delivery> deliveries;
  std::vector<DamagedMessage> damaged;
};

struct ReadOptions {
  Start start;
  // As in `PullOptions`.
  std::uint32_t max_messages = 32;
  std::uint32_t max_bytes = std::uint32_t{1} << 20;
  // With a filter, those two bound what is looked at. So a page may be empty though more follows.
  Filter filter;
};

struct Page {
  std::vector<Delivery> deliveries;
  std::vector<DamagedMessage> damaged;
  // Where to go on reading. It equals `end_offset` once the reader has caught up.
  std::uint64_t next_offset = 0;
  // The offset that the topic's next message will get.
  std::uint64_t end_offset = 0;
};

// One connection. Thread-safe. Calls block until the broker has answered, and
// are repeated after a reconnect.
class Consumer {
 public:
  // Tries each address once. From then on the consumer reconnects by itself.
  static absl::StatusOr<Consumer> Connect(ConsumerOptions options);

  // The same, but it also succeeds while no broker answers. So does `Subscribe` then, and the
  // subscription begins when one does.
  static absl::StatusOr<Consumer> Start(ConsumerOptions options);

  // A consumer that has been moved from may only be assigned to or destroyed.
  Consumer(Consumer&& other) noexcept;
  Consumer& operator=(Consumer&& other) noexcept;
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;
  // Closes with the default time-out.
  ~Consumer();

  // Feeds the topic's messages to `handler`. Once this returns OK, the broker knows the group,
  // unless the consumer is from `Start` and the broker is away.
  absl::StatusOr<Subscription> Subscribe(const std::string& topic, SubscribeOptions options,
                                         Handler handler);

  // Leases messages. Each comes again unless it is acknowledged within its lease.
  absl::StatusOr<Pulled> Pull(const std::string& topic, const PullOptions& options = {});

  // These take up to 4,096 receipts. If some are refused, as with `kLeaseLost`, the others still
  // take effect, and the error is that of the first refusal.

  // Finishes messages: they never return to the group. Repeating an ack is OK.
  absl::Status Ack(const Receipt& receipt);
  absl::Status Ack(std::span<const Receipt> receipts);

  // Gives messages back, to come again after `delay` (up to 12 hours) or the group's back-off.
  // `escrowctl trace` and `dlq list` show the first 512 bytes of `reason`.
  absl::Status Nack(const Receipt& receipt, std::optional<std::chrono::milliseconds> delay = {},
                    const std::string& reason = "");
  absl::Status Nack(std::span<const Receipt> receipts,
                    std::optional<std::chrono::milliseconds> delay = {},
                    const std::string& reason = "");

  // Moves messages to the group's dead-letter topic, as their last failed attempt would.
  absl::Status Reject(const Receipt& receipt, const std::string& reason = "");
  absl::Status Reject(std::span<const Receipt> receipts, const std::string& reason = "");

  // Makes leases end `lease` from now.
  absl::Status Extend(const Receipt& receipt, std::chrono::milliseconds lease);
  absl::Status Extend(std::span<const Receipt> receipts, std::chrono::milliseconds lease);

  // Replays a topic by offset or time. It takes no lease, moves no group and does not wait.
  absl::StatusOr<Page> Read(const std::string& topic, const ReadOptions& options = {});

  // Closes the subscriptions, ends waiting pulls, and gives unanswered requests `timeout` to
  // finish. Those that do not are failed, and so is Close.
  absl::Status Close(std::chrono::milliseconds timeout = kDefaultCloseTimeout);

 private:
  struct State;

  explicit Consumer(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace escrow
