#include "escrow/transacted_session.h"

#include <optional>
#include <utility>

#include "common/status_macros.h"
#include "consumer-sdk/src/consuming/commands.h"
#include "producer-sdk/src/stager.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/validate.h"

namespace escrow {

struct TransactedSession::State {
  State(Producer connected, const SessionOptions& options)
      : producer(std::move(connected)), group(options.group), timeout(options.timeout) {}

  // Pulls take the producer's stream too, so that fencing covers them.
  sdk::Session& stream() const { return producer.core_->session(); }

  sdk::Stager& Begun() {
    if (!transaction) transaction.emplace(producer.core_, TransactionOptions{timeout});
    return *transaction;
  }

  absl::Status CheckOpen() { return transaction ? transaction->CheckOpen() : absl::OkStatus(); }

  Producer producer;
  std::string group;
  std::chrono::milliseconds timeout;
  // After the producer, whose closing then waits for the rollback.
  std::optional<sdk::Stager> transaction;
};

absl::StatusOr<TransactedSession> TransactedSession::Connect(SessionOptions options) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateDuration("the transaction's timeout", options.timeout,
                                               std::chrono::milliseconds(1), sdk::kMaxCheckAfter));
  ESCROW_ASSIGN_OR_RETURN(Producer producer,
                          Producer::Connect({.brokers = std::move(options.brokers),
                                             .group = options.group,
                                             .connection = std::move(options.connection),
                                             .transactional_id = options.transactional_id}));
  return TransactedSession(std::make_unique<State>(std::move(producer), options));
}

TransactedSession::TransactedSession(std::unique_ptr<State> state) : state_(std::move(state)) {}

TransactedSession::TransactedSession(TransactedSession&& other) noexcept = default;

TransactedSession& TransactedSession::operator=(TransactedSession&& other) noexcept = default;

TransactedSession::~TransactedSession() = default;

absl::Status TransactedSession::Send(Message message) {
  return state_->Begun().Send(std::move(message));
}

absl::StatusOr<Pulled> TransactedSession::Receive(const std::string& topic,
                                                  const PullOptions& options) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidatePull(state_->group, topic, options));
  ESCROW_RETURN_IF_ERROR(state_->CheckOpen());
  ESCROW_ASSIGN_OR_RETURN(
      Pulled pulled,
      sdk::Call<absl::StatusOr<Pulled>>(
          state_->stream(), sdk::PullCommand(state_->group, topic, options), sdk::TakePulled));
  std::vector<Receipt> receipts;
  receipts.reserve(pulled.deliveries.size());
  for (const Delivery& delivery : pulled.deliveries) receipts.push_back(delivery.receipt());
  absl::Status held = Ack(receipts);
  if (held.ok()) return pulled;
  if (!receipts.empty()) state_->stream().Submit(sdk::GiveBackCommand(receipts)).IgnoreError();
  return held;
}

absl::Status TransactedSession::Ack(std::span<const Receipt> receipts) {
  if (receipts.empty()) return state_->CheckOpen();
  sdk::Stager& transaction = state_->Begun();
  for (const Receipt& receipt : receipts) ESCROW_RETURN_IF_ERROR(transaction.Ack(receipt));
  return transaction.Flush();
}

absl::Status TransactedSession::Nack(std::span<const Receipt> receipts, const std::string& reason) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateReceipts(receipts));
  if (receipts.empty()) return absl::OkStatus();
  return sdk::Call<absl::Status>(state_->stream(), sdk::NackCommand(receipts, std::nullopt, reason),
                                 sdk::ReceiptsStatus);
}

absl::StatusOr<Decided> TransactedSession::Commit() {
  if (!state_->transaction) {
    return sdk::Failure(
        ErrorKind::kInvalidArgument,
        "there is no transaction to commit; one begins when a message is sent or received");
  }
  absl::StatusOr<Decided> decided = state_->transaction->Commit();
  if (!IsOutcomeUnknown(decided.status())) state_->transaction.reset();
  return decided;
}

absl::Status TransactedSession::Rollback(const RollbackOptions& options) {
  if (!state_->transaction) return absl::OkStatus();
  absl::Status status = state_->transaction->Rollback(options).status();
  if (!state_->transaction->awaits_answer()) state_->transaction.reset();
  return status;
}

}  // namespace escrow
