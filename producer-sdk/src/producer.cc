#include "escrow/producer.h"

#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "producer-sdk/src/producer_core.h"
#include "producer-sdk/src/stager.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/validate.h"

namespace escrow {
namespace {

using sdk::WhenFull;

absl::Status ValidateProducerOptions(const ProducerOptions& options) {
  constexpr std::uint64_t kMaxChecksInFlight = 1024;
  constexpr std::uint64_t kAny = std::numeric_limits<std::size_t>::max();
  ESCROW_RETURN_IF_ERROR(sdk::ValidateConnection(options.brokers, options.connection));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateName("producer group", options.group));
  if (!options.transactional_id.empty()) {
    ESCROW_RETURN_IF_ERROR(sdk::ValidateName("transactional id", options.transactional_id));
  }
  ESCROW_RETURN_IF_ERROR(sdk::ValidateCount("max_checks_in_flight", options.max_checks_in_flight, 1,
                                            kMaxChecksInFlight));
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateCount("max_buffered_requests", options.max_buffered_requests, 1, kAny));
  return sdk::ValidateCount("max_buffered_bytes", options.max_buffered_bytes, 1, kAny);
}

Verdict RunLocalWork(const Producer::LocalWork& local_work, const std::string& id) {
  try {
    return local_work(id);
  } catch (...) {
    return Unknown("it threw: " + sdk::CurrentExceptionText());
  }
}

absl::Status LeftToCheckBack(const std::string& id, absl::string_view cause) {
  return sdk::WithId(
      sdk::OutcomeUnknown(absl::StrCat(cause, ". The check-back will settle transaction ", id)),
      id);
}

}  // namespace

absl::StatusOr<Producer> Producer::Connect(ProducerOptions options) {
  ESCROW_RETURN_IF_ERROR(sdk::RefuseOnIoThread());
  ESCROW_RETURN_IF_ERROR(ValidateProducerOptions(options));
  Producer producer(std::make_shared<sdk::ProducerCore>(std::move(options)));
  ESCROW_RETURN_IF_ERROR(producer.core_->session().Connect());
  return producer;
}

absl::StatusOr<Producer> Producer::Start(ProducerOptions options) {
  ESCROW_RETURN_IF_ERROR(sdk::RefuseOnIoThread());
  ESCROW_RETURN_IF_ERROR(ValidateProducerOptions(options));
  Producer producer(std::make_shared<sdk::ProducerCore>(std::move(options)));
  ESCROW_RETURN_IF_ERROR(producer.core_->session().Start());
  return producer;
}

Producer::Producer(std::shared_ptr<sdk::ProducerCore> core) : core_(std::move(core)) {}

Producer::Producer(Producer&& other) noexcept = default;

Producer& Producer::operator=(Producer&& other) noexcept {
  if (this != &other) sdk::CloseAndRelease(std::exchange(core_, std::move(other.core_)));
  return *this;
}

// A copy, so that callbacks that run meanwhile can still call this producer.
Producer::~Producer() { sdk::CloseAndRelease(core_); }

absl::StatusOr<Decided> Producer::SendInTransaction(Message message, const LocalWork& local_work,
                                                    const PrepareOptions& options) {
  if (!local_work) {
    return sdk::Failure(ErrorKind::kInvalidArgument, "`local_work` is empty; pass a function");
  }
  ESCROW_ASSIGN_OR_RETURN(Prepared half, Prepare(std::move(message), options));
  const Verdict verdict = RunLocalWork(local_work, half.id());
  if (verdict.kind == Verdict::Kind::kUnknown) {
    return LeftToCheckBack(half.id(),
                           absl::StrCat("the local work gave no verdict",
                                        verdict.detail.empty() ? "" : ": ", verdict.detail));
  }
  absl::StatusOr<Decided> decided =
      verdict.kind == Verdict::Kind::kCommit ? half.Commit() : half.Rollback();
  if (decided.ok() || KindOf(decided.status()) == ErrorKind::kConflict) return decided;
  // Even a decision that was never sent must not read as "nothing happened": the work has run.
  return LeftToCheckBack(half.id(),
                         absl::StrCat("the local work ran, but its verdict is unconfirmed [",
                                      decided.status().message(), "]"));
}

absl::StatusOr<Prepared> Producer::Prepare(Message message, const PrepareOptions& options) {
  return sdk::Await<absl::StatusOr<Prepared>>(
      [&](auto done) { return core_->Prepare({&message, 1}, options, WhenFull::kWait, done); });
}

absl::Status Producer::PrepareAsync(Message message, Completion<Prepared> done,
                                    const PrepareOptions& options) {
  return core_->Prepare({&message, 1}, options, WhenFull::kFail, std::move(done));
}

StagedTransaction Producer::Begin(const TransactionOptions& options) {
  return StagedTransaction(std::make_unique<sdk::Stager>(core_, options));
}

absl::StatusOr<Decided> Producer::Commit(const std::string& transaction_id) {
  return sdk::Await<absl::StatusOr<Decided>>(
      [&](auto done) { return core_->Decide(transaction_id, /*commit=*/true, done); });
}

absl::StatusOr<Decided> Producer::Rollback(const std::string& transaction_id) {
  return sdk::Await<absl::StatusOr<Decided>>(
      [&](auto done) { return core_->Decide(transaction_id, /*commit=*/false, done); });
}

absl::StatusOr<Sent> Producer::Send(Message message) {
  return sdk::Await<absl::StatusOr<Sent>>(
      [&](auto done) { return core_->Send({&message, 1}, WhenFull::kWait, done); });
}

absl::Status Producer::SendAsync(Message message, Completion<Sent> done) {
  return core_->Send({&message, 1}, WhenFull::kFail, std::move(done));
}

absl::StatusOr<Sent> Producer::SendBatch(std::vector<Message> messages) {
  return sdk::Await<absl::StatusOr<Sent>>(
      [&](auto done) { return core_->Send(messages, WhenFull::kWait, done); });
}

absl::Status Producer::SendBatchAsync(std::vector<Message> messages, Completion<Sent> done) {
  return core_->Send(messages, WhenFull::kFail, std::move(done));
}

absl::Status Producer::Recall(const std::string& message_id) {
  return sdk::Await<absl::Status>([&](auto done) { return core_->Recall(message_id, done); });
}

absl::Status Producer::Close(std::chrono::milliseconds timeout) { return core_->Close(timeout); }

}  // namespace escrow
