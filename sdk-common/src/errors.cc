#include "escrow/errors.h"

#include <algorithm>
#include <array>
#include <exception>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "escrow/v1/types.pb.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/wire.h"

namespace escrow {
namespace {

constexpr absl::string_view kKindPayload = "escrow/kind";
constexpr absl::string_view kIdPayload = "escrow/id";
constexpr absl::string_view kDecisionPayload = "escrow/decision";

struct KindRow {
  ErrorKind kind;
  absl::string_view name;
  absl::StatusCode code;
  v1::Error::Code refusal = v1::Error::CODE_UNSPECIFIED;
};

using Code = absl::StatusCode;

// The first row stands for whatever is not listed.
constexpr auto kKinds = std::to_array<KindRow>({
    {ErrorKind::kOther, "other", Code::kInternal},
    {ErrorKind::kOutcomeUnknown, "outcome-unknown", Code::kUnknown},
    {ErrorKind::kUnavailable, "unavailable", Code::kUnavailable, v1::Error::RETRY_LATER},
    {ErrorKind::kBufferFull, "buffer-full", Code::kResourceExhausted},
    {ErrorKind::kClosed, "closed", Code::kCancelled},
    {ErrorKind::kWouldDeadlock, "would-deadlock", Code::kFailedPrecondition},
    {ErrorKind::kInvalidArgument, "invalid-argument", Code::kInvalidArgument,
     v1::Error::INVALID_ARGUMENT},
    {ErrorKind::kTooLarge, "too-large", Code::kInvalidArgument, v1::Error::TOO_LARGE},
    {ErrorKind::kTopicNotFound, "topic-not-found", Code::kNotFound, v1::Error::TOPIC_NOT_FOUND},
    {ErrorKind::kGroupNotFound, "group-not-found", Code::kNotFound, v1::Error::GROUP_NOT_FOUND},
    {ErrorKind::kTransactionNotFound, "transaction-not-found", Code::kNotFound,
     v1::Error::TRANSACTION_NOT_FOUND},
    {ErrorKind::kStaleId, "stale-id", Code::kFailedPrecondition, v1::Error::STALE_ID},
    {ErrorKind::kConflict, "conflict", Code::kAborted, v1::Error::CONFLICT},
    {ErrorKind::kLeaseLost, "lease-lost", Code::kFailedPrecondition, v1::Error::LEASE_LOST},
    {ErrorKind::kLimitReached, "limit-reached", Code::kResourceExhausted, v1::Error::LIMIT_REACHED},
    {ErrorKind::kStorageFull, "storage-full", Code::kResourceExhausted, v1::Error::STORAGE_FULL},
    {ErrorKind::kDamaged, "damaged", Code::kDataLoss, v1::Error::DAMAGED},
    {ErrorKind::kUnsupported, "unsupported", Code::kUnimplemented, v1::Error::UNSUPPORTED},
    {ErrorKind::kInvalidFilter, "invalid-filter", Code::kInvalidArgument,
     v1::Error::INVALID_FILTER},
    {ErrorKind::kTooLate, "too-late", Code::kFailedPrecondition, v1::Error::TOO_LATE},
    {ErrorKind::kIncomplete, "incomplete", Code::kFailedPrecondition, v1::Error::INCOMPLETE},
    {ErrorKind::kFenced, "fenced", Code::kFailedPrecondition, v1::Error::FENCED},
    {ErrorKind::kUnauthenticated, "unauthenticated", Code::kUnauthenticated,
     v1::Error::UNAUTHENTICATED},
    {ErrorKind::kPermissionDenied, "permission-denied", Code::kPermissionDenied,
     v1::Error::PERMISSION_DENIED},
    {ErrorKind::kOutboxFull, "outbox-full", Code::kResourceExhausted},
    {ErrorKind::kInUse, "in-use", Code::kFailedPrecondition, v1::Error::IN_USE},
});

template <typename Value>
const KindRow& RowWith(Value KindRow::* column, const Value& value) {
  const auto* row = std::ranges::find(kKinds, value, column);
  return row == kKinds.end() ? kKinds.front() : *row;
}

std::string PayloadOf(const absl::Status& status, absl::string_view key) {
  return std::string(status.GetPayload(key).value_or(absl::Cord()));
}

Decision::Decider DeciderFromWire(v1::Decider decider) {
  switch (decider) {
    case v1::DECIDER_PRODUCER:
      return Decision::Decider::kProducer;
    case v1::DECIDER_CHECK:
      return Decision::Decider::kCheck;
    case v1::DECIDER_OPERATOR:
      return Decision::Decider::kOperator;
    case v1::DECIDER_BROKER:
      return Decision::Decider::kBroker;
    case v1::DECIDER_MANAGER:
      return Decision::Decider::kManager;
    default:
      return Decision::Decider::kOther;
  }
}

}  // namespace

ErrorKind KindOf(const absl::Status& status) {
  if (status.ok()) return ErrorKind::kNone;
  const std::string name = PayloadOf(status, kKindPayload);
  return RowWith<absl::string_view>(&KindRow::name, name).kind;
}

bool IsOutcomeUnknown(const absl::Status& status) {
  return KindOf(status) == ErrorKind::kOutcomeUnknown;
}

bool IsNeverSent(const absl::Status& status) {
  const ErrorKind kind = KindOf(status);
  return kind == ErrorKind::kUnavailable || kind == ErrorKind::kBufferFull ||
         kind == ErrorKind::kClosed;
}

std::optional<Decision> ConflictOf(const absl::Status& status) {
  v1::Decision decision;
  if (KindOf(status) != ErrorKind::kConflict ||
      !decision.ParseFromString(PayloadOf(status, kDecisionPayload))) {
    return std::nullopt;
  }
  return Decision{.committed = decision.outcome() == v1::OUTCOME_COMMIT,
                  .decider = DeciderFromWire(decision.decider()),
                  .by = decision.by(),
                  .at = sdk::TimeFromWire(decision.decided_at_ms()),
                  .reason = decision.reason()};
}

std::string IdOf(const absl::Status& status) { return PayloadOf(status, kIdPayload); }

namespace sdk {

absl::Status Failure(ErrorKind kind, absl::string_view text) {
  const KindRow& row = RowWith(&KindRow::kind, kind);
  absl::Status failure(row.code, text);
  failure.SetPayload(kKindPayload, absl::Cord(row.name));
  return failure;
}

absl::Status Failure(const v1::Error& refusal) {
  absl::Status failure =
      Failure(RowWith(&KindRow::refusal, refusal.code()).kind, refusal.message());
  if (refusal.has_decision()) {
    // Clang 18 and later cannot link Debian's constructor from a temporary string.
    const std::string decision = refusal.decision().SerializeAsString();
    failure.SetPayload(kDecisionPayload, absl::Cord(absl::string_view(decision)));
  }
  return failure;
}

absl::Status OutcomeUnknown(absl::string_view cause) {
  return Failure(ErrorKind::kOutcomeUnknown, absl::StrCat("outcome unknown: ", cause));
}

absl::Status WithId(absl::Status failure, absl::string_view id) {
  failure.SetPayload(kIdPayload, absl::Cord(id));
  return failure;
}

std::string CurrentExceptionText() {
  try {
    throw;
  } catch (const std::exception& exception) {
    return exception.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace sdk
}  // namespace escrow
