// Handlers that the SDK feeds with a topic's messages. See `Consumer::Subscribe`.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "escrow/connection_options.h"
#include "escrow/delivery.h"

namespace escrow {

namespace sdk {
class Subscriber;
}  // namespace sdk

// What a handler wants done with its message. Make one with `Ack()`, `Retry()` or `Reject()`.
struct Disposition {
  enum class Kind : std::uint8_t { kRetry, kAck, kReject };

  Kind kind = Kind::kRetry;
  std::optional<std::chrono::milliseconds> delay;
  // Why the handler failed. `escrowctl trace` and `dlq list` show its first 512 bytes.
  std::string reason;
};

// The message is done with, and never returns to this group.
inline Disposition Ack() { return {.kind = Disposition::Kind::kAck}; }

// Deliver it again after the group's back-off. After its last attempt it becomes a dead letter.
inline Disposition Retry(std::string reason = "") { return {.reason = std::move(reason)}; }

// Deliver it again after `delay`, which is held to between 0 and 12 hours.
inline Disposition Retry(std::chrono::milliseconds delay, std::string reason = "") {
  return {.delay = delay, .reason = std::move(reason)};
}

// No retry can help: make it a dead letter now.
inline Disposition Reject(std::string reason = "") {
  return {.kind = Disposition::Kind::kReject, .reason = std::move(reason)};
}

// Runs on the subscription's own threads, and may block. An exception counts as `Retry()`, with its
// text as the reason.
using Handler = std::function<Disposition(const Delivery&)>;

struct SubscribeOptions {
  // How many handlers run at once, each on its own thread. 1 to 1,024.
  std::uint32_t concurrency = 1;
  // Where the group starts if it has not read the topic before.
  Start start;
  // How soon messages go to another consumer if this one dies: 100 ms to 12 hours. Leases are
  // renewed for as long as a handler runs.
  std::chrono::milliseconds lease = std::chrono::seconds(30);
  // The subscription fetches ahead what its handlers get through in about 100 ms, but no more than
  // `max_prefetch` messages (up to 4,096), and only while less than `max_prefetch_bytes` wait.
  std::uint32_t max_prefetch = 1024;
  std::size_t max_prefetch_bytes = std::size_t{8} << 20;
  // Told of trouble that the subscription rides out: a failed pull or ack, a lost lease, a
  // handler's exception. Runs on the thread that renews leases, so it must be quick.
  // Without one, each is printed on standard error.
  std::function<void(const absl::Status&)> on_error;
  // Runs in place of the handler for a damaged message; `Ack()` gives the message up.
  // Without one, the message is reported to `on_error` and retried.
  std::function<Disposition(const DamagedMessage&)> on_damaged;
  Filter filter;
  // The group ends, with all that it is owed, when its last subscription does. For a consumer
  // without a group, the subscription gets one of its own. A group that exists and lasts stays as
  // it is.
  bool temporary = false;
  // No other consumer may read the topic with this group. If one is attached, `Subscribe` fails
  // with `kInUse`.
  bool exclusive = false;
  // For how long those two, and a temporary topic, outlast a lost connection: 1 ms to 1 hour.
  std::chrono::milliseconds linger = std::chrono::seconds(10);
  // If the connection ends, its messages go to other consumers at once, and not when their leases
  // run out. They may then be handled twice at the same time, if only the network has failed.
  bool return_on_disconnect = false;
};

// A name that no topic has had. `Subscribe` makes that topic, which ends with the subscription and
// which only that one reads. Any producer that knows the name may send to it.
std::string NewTemporaryTopicName();

// Messages flow until this, or its consumer, is closed or destroyed.
class Subscription {
 public:
  // A subscription that has been moved from may only be assigned to or destroyed.
  Subscription(Subscription&& other) noexcept;
  Subscription& operator=(Subscription&& other) noexcept;
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  // Closes with the default time-out.
  ~Subscription();

  // Stops pulling, gives back prefetched messages, waits for the running handlers, and then gives
  // the broker `timeout` to confirm their acks. Fails if it does not; those messages may be
  // delivered again. No callback runs afterwards. Thread-safe.
  absl::Status Close(std::chrono::milliseconds timeout = kDefaultCloseTimeout);

  // OK, unless a temporary or exclusive subscription has ended, because it was away for longer than
  // its `linger` and its group or topic is gone or another's. `on_error` is told as well.
  absl::Status status() const;

 private:
  friend class Consumer;

  explicit Subscription(std::shared_ptr<sdk::Subscriber> subscriber);

  std::shared_ptr<sdk::Subscriber> subscriber_;
};

}  // namespace escrow
