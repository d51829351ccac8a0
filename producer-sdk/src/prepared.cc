#include <utility>

#include "escrow/producer.h"
#include "producer-sdk/src/producer_core.h"
#include "producer-sdk/src/running_transactions.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"

namespace escrow {

Prepared::Prepared(std::shared_ptr<sdk::ProducerCore> core, std::string id)
    : core_(std::move(core)), id_(std::move(id)) {
  sdk::RunningTransactions::InThisProcess().Add(id_);
}

Prepared::Prepared(Prepared&& other) noexcept
    : core_(std::move(other.core_)),
      id_(std::move(other.id_)),
      holds_off_checks_(std::exchange(other.holds_off_checks_, false)) {}

Prepared& Prepared::operator=(Prepared&& other) noexcept {
  if (this == &other) return *this;
  AllowChecks();
  core_ = std::move(other.core_);
  id_ = std::move(other.id_);
  holds_off_checks_ = std::exchange(other.holds_off_checks_, false);
  return *this;
}

Prepared::~Prepared() { AllowChecks(); }

absl::StatusOr<Decided> Prepared::Commit() {
  return sdk::Await<absl::StatusOr<Decided>>([this](auto done) { return CommitAsync(done); });
}

absl::StatusOr<Decided> Prepared::Rollback() {
  return sdk::Await<absl::StatusOr<Decided>>([this](auto done) { return RollbackAsync(done); });
}

absl::Status Prepared::CommitAsync(Completion<Decided> done) {
  return DecideAsync(/*commit=*/true, std::move(done));
}

absl::Status Prepared::RollbackAsync(Completion<Decided> done) {
  return DecideAsync(/*commit=*/false, std::move(done));
}

absl::Status Prepared::DecideAsync(bool commit, Completion<Decided> done) {
  if (core_ == nullptr) {
    return sdk::Failure(ErrorKind::kInvalidArgument,
                        "this handle has been moved from; decide with the one it was moved to");
  }
  // Before the request is queued: its callback may destroy this handle.
  AllowChecks();
  return core_->Decide(id_, commit, std::move(done));
}

void Prepared::AllowChecks() {
  if (std::exchange(holds_off_checks_, false))
    sdk::RunningTransactions::InThisProcess().Remove(id_);
}

}  // namespace escrow
