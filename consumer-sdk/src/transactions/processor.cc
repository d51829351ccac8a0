#include "escrow/processor.h"

#include <algorithm>
#include <iostream>
#include <iterator>
#include <map>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "consumer-sdk/src/consuming/commands.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/validate.h"

namespace escrow {
namespace {

// Even an unknown outcome is harmless: the inputs return exactly if their results were not
// released.
bool MayPass(const absl::Status& status) {
  const ErrorKind kind = KindOf(status);
  return kind == ErrorKind::kConflict || kind == ErrorKind::kLeaseLost ||
         kind == ErrorKind::kUnavailable || kind == ErrorKind::kOutcomeUnknown ||
         kind == ErrorKind::kStaleId;
}

}  // namespace

absl::StatusOr<Processor> Processor::Connect(ProcessorOptions options, Transform transform) {
  if (!transform)
    return sdk::Failure(ErrorKind::kInvalidArgument, "`transform` is empty; pass a function");
  ESCROW_RETURN_IF_ERROR(sdk::ValidatePull(options.session.group, options.input, options.pull));
  ESCROW_ASSIGN_OR_RETURN(TransactedSession session, TransactedSession::Connect(options.session));
  return Processor(std::move(session), std::move(options), std::move(transform));
}

Processor::Processor(TransactedSession session, ProcessorOptions options, Transform transform)
    : session_(std::move(session)),
      options_(std::move(options)),
      transform_(std::move(transform)),
      batch_size_(options_.pull.max_messages) {}

absl::Status Processor::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    absl::Status status = RunBatch().status();
    if (status.ok()) continue;
    if (!MayPass(status)) return status;
    Report(status);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::size_t> Processor::RunBatch() {
  // A commit of the last batch may still be in doubt.
  if (absl::Status earlier = session_.Rollback(); IsOutcomeUnknown(earlier)) return earlier;
  absl::StatusOr<std::size_t> count = TryBatch();
  if (count.ok()) {
    batch_size_ = std::min(batch_size_ + 1, options_.pull.max_messages);
  } else {
    session_.Rollback().IgnoreError();
    // A batch that is too slow for its time-out would otherwise end as dead letters.
    if (KindOf(count.status()) == ErrorKind::kConflict) batch_size_ = std::max(batch_size_ / 2, 1U);
  }
  return count;
}

absl::StatusOr<std::size_t> Processor::TryBatch() {
  PullOptions pull = options_.pull;
  pull.max_messages = batch_size_;
  ESCROW_ASSIGN_OR_RETURN(const Pulled pulled, session_.Receive(options_.input, pull));
  for (const DamagedMessage& damaged : pulled.damaged) {
    Report(sdk::Failure(ErrorKind::kDamaged, damaged.detail));
  }
  std::vector<Receipt> done;
  std::map<std::string, std::vector<Receipt>> failed_by_reason;
  std::vector<Message> results;
  for (const Delivery& delivery : pulled.deliveries) {
    absl::StatusOr<std::vector<Message>> own = ResultsOf(delivery);
    (own.ok() ? done : failed_by_reason[std::string(own.status().message())])
        .push_back(delivery.receipt());
    if (own.ok()) {
      std::ranges::move(*own, std::back_inserter(results));
    } else {
      Report(sdk::WithId(own.status(), delivery.id()));
    }
  }
  if (!failed_by_reason.empty()) {
    // A staged ack cannot be taken back, so the others move to a new transaction.
    ESCROW_RETURN_IF_ERROR(session_.Rollback({.keep_leases = true}));
    ESCROW_RETURN_IF_ERROR(session_.Ack(done));
    for (const auto& [reason, failed] : failed_by_reason) {
      ESCROW_RETURN_IF_ERROR(session_.Nack(failed, reason));
    }
  }
  if (done.empty()) return 0;
  for (Message& result : results) ESCROW_RETURN_IF_ERROR(session_.Send(std::move(result)));
  ESCROW_RETURN_IF_ERROR(session_.Commit().status());
  return done.size();
}

absl::StatusOr<std::vector<Message>> Processor::ResultsOf(const Delivery& delivery) const {
  try {
    ESCROW_ASSIGN_OR_RETURN(std::vector<Message> results, transform_(delivery));
    for (Message& result : results) {
      ESCROW_RETURN_IF_ERROR(sdk::ValidateMessages({&result, 1}).status());
      // A result is for the commit.
      result.on_rollback = false;
    }
    return results;
  } catch (...) {
    return sdk::Failure(ErrorKind::kOther, "the handler threw: " + sdk::CurrentExceptionText());
  }
}

void Processor::Report(const absl::Status& trouble) const {
  if (options_.on_error) return options_.on_error(trouble);
  std::cerr << absl::StrCat("escrow: processing ", options_.input, ": ",
                            absl::Utf8SafeCHexEscape(trouble.message()), "\n");
}

}  // namespace escrow
