// The messages that a subscription has leased and not finished, and how many more it should pull.
// It has no thread or clock.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <variant>
#include <vector>

#include "escrow/consumer.h"

namespace escrow::sdk {

using Leased = std::variant<Delivery, DamagedMessage>;

class PrefetchBuffer {
 public:
  // Workers are numbered from 0 to `options.concurrency` - 1.
  explicit PrefetchBuffer(const SubscribeOptions& options);

  // How many messages to pull now; often 0.
  std::uint32_t PullSize() const;
  void Add(Pulled pulled, std::chrono::system_clock::time_point now = {});

  bool has_waiting() const { return !waiting_.empty(); }
  // The oldest waiting message. It stays where it is, untouched, until that worker's `Finish`.
  const Leased& Begin(std::size_t worker);
  Receipt Finish(std::size_t worker, std::chrono::nanoseconds took);

  // Of the waiting and running messages whose leases are not known to be lost.
  std::vector<Receipt> Receipts() const;
  // Stops holding a message that went to another consumer. Returns whether it was held.
  bool Lose(const Receipt& receipt);
  std::vector<Receipt> DropWaiting();
  // The first waiting messages, as far as they have expired since they were added. Of one that had
  // expired by then the clocks disagree, and the broker's counts.
  std::vector<Receipt> DropExpired(std::chrono::system_clock::time_point now);

 private:
  struct Waiting {
    Leased message;
    std::optional<std::chrono::system_clock::time_point> expires_at;
  };
  struct Running {
    std::optional<Leased> message;
    bool lost = false;
  };

  std::size_t PrefetchTarget() const;

  const std::size_t max_prefetch_;
  const std::size_t max_prefetch_bytes_;
  std::deque<Waiting> waiting_;
  std::size_t waiting_bytes_ = 0;
  std::vector<Running> running_;
  std::size_t idle_workers_;
  // A moving average. Until a handler has finished, nothing is fetched ahead.
  std::optional<std::chrono::nanoseconds> handling_time_;
};

}  // namespace escrow::sdk
