// Try, then confirm or cancel: the initiator's side. escrow/tcc_participant.h has the other.
//
//   escrow::Tcc trip(producer);
//   absl::Status tried = trip.Try({.topic = "flights", .body = seat}, ReserveSeat);
//   if (tried.ok()) tried = trip.Try({.topic = "hotels", .body = room}, ReserveRoom);
//   auto decided = tried.ok() ? trip.Confirm() : trip.Cancel();
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/producer.h"

namespace escrow {

// The properties that name the branch and the step, and the two steps.
inline constexpr const char* kTccBranchProperty = "tccbranch";
inline constexpr const char* kTccStepProperty = "tccstep";
inline constexpr const char* kTccConfirm = "confirm";
inline constexpr const char* kTccCancel = "cancel";

// One `StagedTransaction`, whose commit releases all confirms and whose rollback releases all
// cancels. So a failed try, a time-out, a crash or dropping this object cancels every branch.
class Tcc {
 public:
  // Asks the participant to reserve, by any means, and passes the branch's id along.
  // An exception counts as an error.
  using Attempt = std::function<absl::Status(const std::string& branch)>;

  explicit Tcc(Producer& producer, const TransactionOptions& options = {})
      : transaction_(producer.Begin(options)) {}

  const std::string& id() const { return transaction_.id(); }

  // Puts `message` on the broker's disk as both confirm and cancel, and then runs `attempt`.
  absl::Status Try(Message message, const Attempt& attempt);

  absl::StatusOr<Decided> Confirm() { return transaction_.Commit(); }
  absl::StatusOr<Decided> Cancel() { return transaction_.Rollback(); }

  // For an initiator whose own database has the last word: the handle or a check-back then decides.
  absl::StatusOr<Prepared> Prepare(const PrepareOptions& options = {}) {
    return transaction_.Prepare(options);
  }

 private:
  StagedTransaction transaction_;
  std::uint32_t branches_ = 0;
};

}  // namespace escrow
