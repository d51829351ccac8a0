// Telling the SDKs' errors apart. Each is an absl::Status whose text names the cause and the
// remedy.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace escrow {

// Except after `kOutcomeUnknown`, a failed request had no effect. Later versions may add kinds.
enum class ErrorKind : std::uint8_t {
  // The status is OK.
  kNone,
  // Not one of the SDKs' errors, or a refusal that this version does not know.
  kOther,
  // The request may or may not have taken effect.
  kOutcomeUnknown,
  // No broker could be reached, or none would take the request, in time.
  kUnavailable,
  // The producer's send buffer has no room.
  kBufferFull,
  // The client has been closed.
  kClosed,
  // A blocking call or a Close was made from a callback that it would wait for.
  kWouldDeadlock,
  kInvalidArgument,
  kTooLarge,
  kTopicNotFound,
  kGroupNotFound,
  kTransactionNotFound,
  // The broker no longer knows the producer that made the id.
  kStaleId,
  // The transaction was decided otherwise. See `ConflictOf`.
  kConflict,
  // The message has since gone to another consumer.
  kLeaseLost,
  // A count, such as the number of topics, is at its limit.
  kLimitReached,
  // The broker's disk is used up. Decisions and acks still work.
  kStorageFull,
  // Stored data that the request needs is damaged.
  kDamaged,
  // The broker is too old for the request.
  kUnsupported,
  // A filter is malformed, too long or nested too deeply.
  kInvalidFilter,
  // The message has been released, so it cannot be recalled.
  kTooLate,
  // The broker does not have exactly the operations that a commit counts on.
  kIncomplete,
  // A newer instance has connected with this one's transactional id. This one should stop.
  kFenced,
  // The access key is missing, wrong or revoked, or the broker takes only TLS.
  kUnauthenticated,
  // The access key lacks the right.
  kPermissionDenied,
  // The broker could not take a guarded transaction, and the guard's outbox is at its limit.
  kOutboxFull,
  // The group has an exclusive consumer, or is otherwise closed to this one.
  kInUse,
};

// Who decided a transaction, how and when.
struct Decision {
  enum class Decider : std::uint8_t { kOther, kProducer, kCheck, kOperator, kBroker, kManager };

  bool committed = false;
  Decider decider = Decider::kOther;
  // The name that the client or operator gave.
  std::string by;
  std::chrono::system_clock::time_point at;
  std::string reason;
};

ErrorKind KindOf(const absl::Status& status);

// Whether the request may have taken effect all the same. Sending the message anew may then make a
// duplicate; repeating a decision or an ack is safe.
bool IsOutcomeUnknown(const absl::Status& status);

// Whether no broker took the request: `kUnavailable`, `kBufferFull` or `kClosed`.
bool IsNeverSent(const absl::Status& status);

// The decision that stands, if the status is a `kConflict`.
std::optional<Decision> ConflictOf(const absl::Status& status);

// The id of the send or transaction that failed. Empty if it failed before it had one.
std::string IdOf(const absl::Status& status);

}  // namespace escrow
