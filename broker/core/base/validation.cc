#include "broker/core/base/validation.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "broker/core/base/config.h"
#include "common/request_checks.h"

namespace escrow::core {
namespace {

Refusal RefusalOfCheck(const absl::Status& checked) {
  if (checked.ok()) return kAccepted;
  return Refuse(absl::IsOutOfRange(checked) ? v1::Error::TOO_LARGE : v1::Error::INVALID_ARGUMENT,
                checked.message());
}

Refusal ValidateEvent(const v1::Event& event) {
  if (!event.source().empty() && !event.id().empty() && !event.type().empty()) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, "an event needs a source, an id and a type");
}

Refusal ValidateExpiry(std::int64_t expires_at_ms) {
  if (expires_at_ms == 0 || expires_at_ms >= limits::kEarliestExpiryMs) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, "the time of expiry, ", expires_at_ms,
                ", is before 1974; give a Unix time in milliseconds, not seconds or a duration");
}

}  // namespace

Refusal ValidateName(absl::string_view what, absl::string_view name) {
  return RefusalOfCheck(request_limits::CheckName(what, name));
}

Refusal ValidateTopicName(absl::string_view name) {
  return RefusalOfCheck(request_limits::CheckTopicName(name));
}

Refusal ValidateTopicToRead(absl::string_view name) {
  return absl::ConsumePrefix(&name, kDeadLetterPrefix) || absl::ConsumePrefix(&name, kRetryPrefix)
             ? ValidateName("consumer group", name)
             : ValidateTopicName(name);
}

Refusal ValidateMessages(const Messages& messages) {
  std::size_t bytes = 0;
  ESCROW_RETURN_IF_REFUSED(RefusalOfCheck(request_limits::CheckBatch(messages.size(), bytes)));
  for (const v1::Message& message : messages) {
    ESCROW_RETURN_IF_REFUSED(ValidateTopicName(message.topic()));
    if (message.has_event()) ESCROW_RETURN_IF_REFUSED(ValidateEvent(message.event()));
    ESCROW_RETURN_IF_REFUSED(ValidateExpiry(message.expires_at_ms()));
    const request_limits::MessageSize size = request_limits::SizeOf(message);
    ESCROW_RETURN_IF_REFUSED(RefusalOfCheck(request_limits::CheckMessage(size)));
    bytes += size.total();
  }
  return RefusalOfCheck(request_limits::CheckBatch(messages.size(), bytes));
}

Refusal ValidateLength(absl::string_view what, absl::string_view text, std::size_t limit) {
  return RefusalOfCheck(request_limits::CheckLength(what, text.size(), limit));
}

Refusal ValidateCount(absl::string_view what, std::uint64_t count, std::uint64_t limit) {
  return RefusalOfCheck(request_limits::CheckCount(what, count, limit));
}

Refusal ValidateDuration(absl::string_view what, std::uint32_t ms, Millis limit) {
  if (Millis(ms) <= limit) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, what, " is ", FormatDuration(Millis(ms)),
                "; use at most ", FormatDuration(limit));
}

Refusal ValidateOutcome(v1::Outcome outcome) {
  if (outcome == v1::OUTCOME_COMMIT || outcome == v1::OUTCOME_ROLLBACK) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT,
                "the outcome must be OUTCOME_COMMIT or OUTCOME_ROLLBACK");
}

Refusal ValidateOperator(absl::string_view name, absl::string_view reason) {
  ESCROW_RETURN_IF_REFUSED(ValidateLength("the operator's name", name, limits::kClientName));
  return ValidateLength("the reason", reason, limits::kRemark);
}

Refusal ParsePageSize(std::uint32_t asked, int& page_size) {
  page_size = static_cast<int>(asked > 0 ? asked : limits::kDefaultPageSize);
  return ValidateCount("the page size", asked, limits::kPageSize);
}

Refusal ParsePageToken(const std::string& token, std::uint64_t& number) {
  if (token.empty() || absl::SimpleAtoi(token, &number)) return kAccepted;
  return RefusePageToken(token);
}

v1::Error RefusePageToken(const std::string& token) {
  return Refuse(v1::Error::INVALID_ARGUMENT, Quote(token),
                " is not a page token; pass the last response's next_page_token");
}

Refusal ParseId(absl::string_view text, TransactionId& id) {
  const std::optional<TransactionId> parsed = TransactionId::Parse(text);
  if (!parsed) {
    return Refuse(v1::Error::INVALID_ARGUMENT, Quote(text),
                  " is not a transaction id; one looks like 9f3a1c0b77e2d4a5-17");
  }
  id = *parsed;
  return kAccepted;
}

Refusal ParseIdForOperator(absl::string_view text, TransactionId& id) {
  if (!ParseId(text, id)) return kAccepted;
  return Refuse(v1::Error::TRANSACTION_NOT_FOUND, "transaction ", Quote(text),
                " is not found: an id looks like 9f3a1c0b77e2d4a5-17; `escrowctl txn list` shows "
                "the undecided ones");
}

}  // namespace escrow::core
