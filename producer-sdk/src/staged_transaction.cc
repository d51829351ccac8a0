#include <utility>

#include "escrow/producer.h"
#include "producer-sdk/src/stager.h"

namespace escrow {

StagedTransaction::StagedTransaction(std::unique_ptr<sdk::Stager> stager)
    : stager_(std::move(stager)) {}

StagedTransaction::StagedTransaction(StagedTransaction&& other) noexcept = default;

StagedTransaction& StagedTransaction::operator=(StagedTransaction&& other) noexcept = default;

StagedTransaction::~StagedTransaction() = default;

const std::string& StagedTransaction::id() const { return stager_->id(); }

absl::Status StagedTransaction::Send(Message message) { return stager_->Send(std::move(message)); }

absl::Status StagedTransaction::Ack(const Receipt& receipt) { return stager_->Ack(receipt); }

absl::Status StagedTransaction::Flush() { return stager_->Flush(); }

absl::StatusOr<Decided> StagedTransaction::Commit() { return stager_->Commit(); }

absl::StatusOr<Prepared> StagedTransaction::Prepare(const PrepareOptions& options) {
  return stager_->Prepare(options);
}

absl::StatusOr<Decided> StagedTransaction::Rollback(const RollbackOptions& options) {
  return stager_->Rollback(options);
}

}  // namespace escrow
