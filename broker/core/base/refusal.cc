#include "broker/core/base/refusal.h"

#include "absl/strings/escaping.h"
#include "absl/time/time.h"

namespace escrow::core {
namespace {

std::string Author(const v1::Decision& decision) {
  switch (decision.decider()) {
    case v1::DECIDER_CHECK:
      return absl::StrCat("a check answered by ", Quote(decision.by()));
    case v1::DECIDER_OPERATOR:
      return absl::StrCat("operator ", Quote(decision.by()));
    case v1::DECIDER_MANAGER:
      return absl::StrCat("the transaction manager at ", Quote(decision.by()));
    case v1::DECIDER_BROKER:
      return absl::StrCat("the broker (", decision.reason(), ")");
    default:
      return absl::StrCat("producer ", Quote(decision.by()));
  }
}

}  // namespace

std::string Quote(absl::string_view text) {
  constexpr std::size_t kShown = 140;
  return absl::StrCat("'", absl::CHexEscape(text.substr(0, kShown)),
                      text.size() > kShown ? "...'" : "'");
}

v1::Error RefuseUnreadable(const absl::Status& cause) {
  return Refuse(absl::IsDataLoss(cause) ? v1::Error::DAMAGED : v1::Error::RETRY_LATER,
                absl::CHexEscape(cause.message()));
}

v1::Error RefuseUnknownTransaction(TransactionId id) {
  return Refuse(v1::Error::TRANSACTION_NOT_FOUND, "transaction ", id.ToString(),
                " is not found: it never reached this broker, or was decided longer ago than its "
                "retention; check the id and the broker's address");
}

std::string Describe(const v1::Decision& decision) {
  return absl::StrCat(
      decision.outcome() == v1::OUTCOME_COMMIT ? "committed" : "rolled back", " by ",
      Author(decision), " at ",
      absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromUnixMillis(decision.decided_at_ms()),
                       absl::UTCTimeZone()));
}

v1::Error RefuseDecided(TransactionId id, const v1::Decision& decision) {
  v1::Error error = Refuse(v1::Error::CONFLICT, "transaction ", id.ToString(), " was already ",
                           Describe(decision), "; the first decision stands");
  *error.mutable_decision() = decision;
  return error;
}

v1::Error RefuseUnknownTopic(absl::string_view name) {
  if (IsTemporaryName(name)) {
    return Refuse(v1::Error::TOPIC_NOT_FOUND, "temporary topic ", Quote(name),
                  " is not found; it ends when the consumer that made it has gone");
  }
  return Refuse(v1::Error::TOPIC_NOT_FOUND, "topic ", Quote(name),
                " is not found; check the name, or make it with `escrowctl topic create`");
}

v1::Error RefuseUnknownGroup(absl::string_view group, absl::string_view topic) {
  if (IsTemporaryName(group)) {
    return Refuse(v1::Error::GROUP_NOT_FOUND, "temporary group ", Quote(group),
                  " is not found; only a consumer that attaches makes one, and it ends with that");
  }
  if (topic.empty()) {
    return Refuse(v1::Error::GROUP_NOT_FOUND, "consumer group ", Quote(group),
                  " is not found; `escrowctl group list` shows those that there are");
  }
  return Refuse(v1::Error::GROUP_NOT_FOUND, "consumer group ", Quote(group),
                " does not read topic ", topic,
                "; check the name, or make it with `escrowctl group create`");
}

}  // namespace escrow::core
