#include "producer-sdk/src/stager.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/request_limits.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/validate.h"
#include "sdk-common/src/wire.h"

namespace escrow::sdk {
namespace {

constexpr std::size_t kPartBytes = kMiB;

// A rollback that this side has decided, in the form in which the broker would report it.
absl::Status RolledBack(const std::string& reason) {
  v1::Error conflict;
  conflict.set_code(v1::Error::CONFLICT);
  conflict.set_message(
      absl::StrCat("the transaction was rolled back (", reason, "); begin a new one"));
  v1::Decision& decision = *conflict.mutable_decision();
  decision.set_outcome(v1::OUTCOME_ROLLBACK);
  decision.set_decider(v1::DECIDER_PRODUCER);
  decision.set_decided_at_ms(absl::ToUnixMillis(absl::Now()));
  decision.set_reason(reason);
  return Failure(conflict);
}

// Whether the refusal of a repeated commit shows that the first one failed too.
bool RulesOutCommit(const absl::Status& status) {
  const ErrorKind kind = KindOf(status);
  return kind == ErrorKind::kConflict || kind == ErrorKind::kFenced ||
         kind == ErrorKind::kLeaseLost;
}

// Whether a call failed without the broker's word on the transaction.
bool WentUnanswered(const absl::Status& status) {
  const ErrorKind kind = KindOf(status);
  return kind == ErrorKind::kOutcomeUnknown || kind == ErrorKind::kUnavailable ||
         kind == ErrorKind::kUnauthenticated;
}

// What a rollback's failure means if a commit was sent before it. Only a conflict settles that.
absl::Status AfterCommitInDoubt(const absl::Status& failure) {
  if (KindOf(failure) == ErrorKind::kConflict) return failure;
  return OutcomeUnknown(absl::StrCat(
      "the earlier commit may have taken effect, and the rollback could not find out [",
      failure.message(), "]"));
}

Decided TakeDecided(const std::string& id, bool committed, v1::DecideResponse& response) {
  return {.id = id,
          .committed = committed,
          .repeated = response.repeated(),
          .placements = TakeFromWire(*response.mutable_placements())};
}

}  // namespace

Stager::Stager(std::shared_ptr<ProducerCore> core, const TransactionOptions& options)
    : core_(std::move(core)),
      timeout_(options.timeout),
      ended_(ValidateDuration("the transaction's timeout", timeout_, std::chrono::milliseconds(1),
                              kMaxCheckAfter)) {}

Stager::~Stager() {
  if (ended_.ok()) Fail(RolledBack("its handle was dropped")).IgnoreError();
}

const std::string& Stager::id() {
  if (id_.empty()) id_ = core_->NextId();
  return id_;
}

absl::Status Stager::Send(Message message) {
  ESCROW_RETURN_IF_ERROR(CheckOpen());
  core_->AddTraceContext({&message, 1});
  const absl::StatusOr<std::size_t> bytes = ValidateMessages({&message, 1});
  if (!bytes.ok()) return Fail(bytes.status());
  ESCROW_RETURN_IF_ERROR(MakeRoom(*bytes));
  // A rollback can come at any moment, and releases only what the broker has.
  const bool urgent = message.on_rollback;
  MoveToWire(std::move(message), *part_.add_messages());
  return urgent ? StageGathered() : absl::OkStatus();
}

absl::Status Stager::Ack(const Receipt& receipt) {
  ESCROW_RETURN_IF_ERROR(CheckOpen());
  if (absl::Status valid = ValidateReceipts({&receipt, 1}); !valid.ok()) return Fail(valid);
  ESCROW_RETURN_IF_ERROR(MakeRoom(receipt.token.size()));
  part_.add_receipts(receipt.token);
  return absl::OkStatus();
}

absl::Status Stager::Flush() {
  ESCROW_RETURN_IF_ERROR(CheckOpen());
  return gathered() > 0 ? StageGathered() : absl::OkStatus();
}

absl::StatusOr<Decided> Stager::Commit() {
  if (!commit_sent_) ESCROW_RETURN_IF_ERROR(CheckOpen());
  const bool repeats = std::exchange(commit_sent_, true);
  ended_ =
      Failure(ErrorKind::kInvalidArgument,
              "the transaction's commit has been sent, so nothing can be added; if its outcome "
              "is unknown, call Commit or Rollback to find out");
  absl::StatusOr<Decided> decided = Stage(v1::StageRequest::COMMIT, TimeLeft());
  if (decided.ok()) return decided;
  if (IsOutcomeUnknown(decided.status())) return WithId(decided.status(), id_);
  if (repeats && !RulesOutCommit(decided.status())) {
    return WithId(OutcomeUnknown(absl::StrCat("the commit could not be repeated: ",
                                              decided.status().message())),
                  id_);
  }
  commit_sent_ = false;
  return Fail(decided.status());
}

absl::StatusOr<Prepared> Stager::Prepare(const PrepareOptions& options) {
  ESCROW_RETURN_IF_ERROR(CheckOpen());
  absl::Status status = ValidateDuration("check_after", options.check_after, {}, kMaxCheckAfter);
  if (!status.ok()) return Fail(status);
  // The handle holds off checks from now on, since one may overtake a reply that was lost.
  Prepared half(core_, id());
  status = Stage(v1::StageRequest::PREPARE, options.check_after).status();
  if (!status.ok()) return Fail(status);
  part_.Clear();
  ended_ = Failure(ErrorKind::kInvalidArgument,
                   "the transaction is prepared; decide it with the handle that Prepare returned");
  return half;
}

absl::StatusOr<Decided> Stager::Rollback(const RollbackOptions& options) {
  if (ended_.ok()) ended_ = RolledBack("Rollback was called");
  absl::StatusOr<Decided> decided = AskForRollback(options.keep_leases);
  awaits_answer_ = commit_sent_ && WentUnanswered(decided.status());
  if (commit_sent_ && !decided.ok()) return WithId(AfterCommitInDoubt(decided.status()), id_);
  if (!options.keep_leases) GiveBackUnstaged();
  if (!decided.ok()) return WithId(decided.status(), id_);
  if (decided->repeated && options.keep_leases) {
    return WithId(RolledBack("before this call, so its messages may have gone to others"), id_);
  }
  return decided;
}

absl::Status Stager::CheckOpen() {
  ESCROW_RETURN_IF_ERROR(ended_);
  if (Clock::now() >= deadline_) {
    return Fail(RolledBack(absl::StrCat("it timed out after ", FormatDuration(timeout_))));
  }
  // It outlives a broker's restart, but not a connection that the broker saw end.
  const bool suspect =
      part_.staged_before() > 0 && streams_lost_ != core_->session().streams_lost();
  return suspect ? StageGathered() : absl::OkStatus();
}

absl::Status Stager::Fail(absl::Status cause) {
  // If this is lost, the time-out does the same.
  if (!id_.empty()) core_->session().Submit(RollbackRequest(/*keep_leases=*/false)).IgnoreError();
  GiveBackUnstaged();
  ended_ = WithId(std::move(cause), id_);
  return ended_;
}

absl::Status Stager::MakeRoom(std::size_t bytes) {
  if (deadline_ == kNever) deadline_ = Clock::now() + timeout_;
  const bool full = part_.messages_size() == request_limits::kMessagesPerRequest ||
                    std::cmp_equal(part_.receipts_size(), kMaxReceipts) ||
                    part_bytes_ + bytes > kPartBytes;
  if (full && gathered() > 0) ESCROW_RETURN_IF_ERROR(StageGathered());
  part_bytes_ += bytes;
  return absl::OkStatus();
}

absl::Status Stager::StageGathered() {
  const absl::Status status = Stage(v1::StageRequest::STAY_OPEN, TimeLeft()).status();
  if (IsOutcomeUnknown(status)) {
    // Whether this part arrived does not matter, as no commit will follow.
    return Fail(
        Failure(ErrorKind::kUnavailable,
                absl::StrCat("the transaction is rolled back, and safe to try again, since a "
                             "part of it was not confirmed [",
                             status.message(), "]")));
  }
  if (!status.ok()) return Fail(status);
  part_.set_staged_before(part_.staged_before() + gathered());
  // Clearing would keep the capacity of every body.
  google::protobuf::RepeatedPtrField<v1::Message>().Swap(part_.mutable_messages());
  part_.clear_receipts();
  part_bytes_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<Decided> Stager::Stage(v1::StageRequest::Then then, std::chrono::milliseconds wait) {
  part_.set_id(id());
  part_.set_then(then);
  part_.set_wait_ms(static_cast<std::uint32_t>(wait.count()));
  Request request(v1::Command::kStage, part_);
  request.stages_messages = !part_.messages().empty();
  streams_lost_ = core_->session().streams_lost();
  return Call<absl::StatusOr<Decided>>(
      core_->session(), std::move(request), [this](v1::Reply& reply) {
        v1::StageResponse& staged = *reply.mutable_stage();
        return TakeDecided(id_, staged.state() == v1::TRANSACTION_STATE_COMMITTED,
                           *staged.mutable_decided());
      });
}

std::chrono::milliseconds Stager::TimeLeft() const {
  if (deadline_ == kNever) return timeout_;
  return std::clamp(std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()),
                    std::chrono::milliseconds(1), timeout_);
}

absl::StatusOr<Decided> Stager::AskForRollback(bool keep_leases) {
  if (id_.empty()) return Decided();
  return Call<absl::StatusOr<Decided>>(
      core_->session(), RollbackRequest(keep_leases), [this](v1::Reply& reply) {
        return TakeDecided(id_, /*committed=*/false, *reply.mutable_decide());
      });
}

Request Stager::RollbackRequest(bool keep_leases) const {
  v1::DecideRequest decide;
  decide.set_id(id_);
  decide.set_outcome(v1::OUTCOME_ROLLBACK);
  decide.set_keep_leases(keep_leases);
  return {v1::Command::kDecide, decide};
}

void Stager::GiveBackUnstaged() {
  if (part_.receipts().empty()) return;
  v1::NackRequest nack;
  nack.set_delay_ms(0);
  *nack.mutable_receipts() = part_.receipts();
  // A commit that is repeated must be the same request.
  if (!commit_sent_) part_.clear_receipts();
  // If this is lost, the leases run out.
  core_->session().Submit(Request(v1::Command::kNack, nack)).IgnoreError();
}

}  // namespace escrow::sdk
