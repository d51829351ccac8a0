// Where a guarded transaction's messages go: to the broker if it takes them in time and none of
// their ordering keys waits, and otherwise into the outbox. See docs/client-contract.md.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "escrow/guard.h"
#include "producer-sdk/src/guard/guard_table.h"
#include "producer-sdk/src/producer_core.h"

namespace escrow::sdk {

// Thread-safe after `Open`.
class Outbox {
 public:
  enum class Route : std::uint8_t { kNowhere, kBroker, kOutbox };

  Outbox(ProducerCore& producer, std::shared_ptr<GuardTable> table, const GuardOptions& options);

  // Without the table, it warns and goes on.
  absl::Status Open(bool create);

  // The end of a transaction's work: verifies it, and hands its messages over. Their size is
  // `bytes`.
  absl::StatusOr<Route> HandOver(Database& db, const GuardTable::Mark& mark,
                                 const v1::PrepareRequest& transaction, std::size_t bytes);

  // Reads the backlog that the limits apply to.
  absl::StatusOr<OutboxTable::Count> Count();
  void Subtract(std::uint64_t messages, std::uint64_t bytes);

  // While the broker is away, transactions do not wait for it.
  bool is_away() const { return is_away_; }
  void set_away(bool away) { is_away_ = away; }
  std::chrono::milliseconds prepare_timeout() const { return prepare_timeout_; }

  void Warn(const std::string& text) const;

 private:
  bool IsBehind(const KeyTable::Rider& look_up);
  absl::StatusOr<Route> PrepareWithoutOutbox(const v1::PrepareRequest& transaction,
                                             std::size_t bytes);
  absl::Status PrepareInTime(const v1::PrepareRequest& transaction, std::size_t bytes);
  absl::StatusOr<Route> Write(Database& db, const v1::PrepareRequest& transaction, bool is_outage);

  ProducerCore& producer_;
  const std::shared_ptr<GuardTable> table_;
  const std::chrono::milliseconds prepare_timeout_;
  const std::uint64_t max_messages_;
  const std::uint64_t max_bytes_;
  const std::function<void(const std::string&)> on_warning_;
  std::atomic<bool> is_away_ = false;

  std::mutex mutex_;
  // As last read, with this guard's changes since.
  OutboxBacklog backlog_;
};

// Whether the broker might take the same request later, without anybody changing it.
bool IsBrokerAway(const absl::Status& status);

}  // namespace escrow::sdk
