#include "broker/core/validation.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "broker/core/config.h"

namespace escrow::core {
namespace {

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-.%|", c); }

Refusal ValidateMessage(const v1::Message& message) {
  ESCROW_RETURN_IF_REFUSED(ValidateTopicName(message.topic()));
  if (message.body().size() > limits::kBody) {
    return Refuse(v1::Error::TOO_LARGE, "the body has ", message.body().size(),
                  " bytes, over the limit of ", FormatByteSize(limits::kBody),
                  "; store it elsewhere and send a reference");
  }
  ESCROW_RETURN_IF_REFUSED(
      ValidateLength("the ordering key", message.ordering_key(), limits::kOrderingKey));
  const v1::Event& event = message.event();
  if (message.has_event() &&
      (event.source().empty() || event.id().empty() || event.type().empty())) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "an event needs a source, an id and a type");
  }
  ESCROW_RETURN_IF_REFUSED(ValidateCount("the number of keys", message.keys_size(), limits::kKeys));
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of properties", message.properties_size(), limits::kProperties));
  if (const std::size_t bytes = AttributeBytes(message); bytes > limits::kAttributeBytes) {
    return Refuse(v1::Error::TOO_LARGE, "tag, keys and properties have ", bytes,
                  " bytes, over the limit of ", FormatByteSize(limits::kAttributeBytes),
                  "; move large values to the body");
  }
  return kAccepted;
}

}  // namespace

Refusal ValidateName(absl::string_view what, absl::string_view name) {
  if (!name.empty() && name.size() <= limits::kName && std::ranges::all_of(name, IsNameCharacter)) {
    return kAccepted;
  }
  return Refuse(v1::Error::INVALID_ARGUMENT, Quote(name), " is an illegal ", what,
                " name; use 1 to ", limits::kName, " letters, digits, '_', '-', '.', '%' and '|'");
}

Refusal ValidateTopicName(absl::string_view name) {
  if (absl::StartsWithIgnoreCase(name, "RMQ_SYS_") || absl::StartsWith(name, "%")) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "topic ", Quote(name),
                  " is reserved for the broker; choose a name that begins with neither RMQ_SYS_ "
                  "nor %");
  }
  return ValidateName("topic", name);
}

Refusal ValidateTopicToRead(absl::string_view name) {
  return absl::ConsumePrefix(&name, kDeadLetterPrefix) ? ValidateName("consumer group", name)
                                                       : ValidateTopicName(name);
}

std::size_t AttributeBytes(const v1::Message& message) {
  std::size_t bytes = message.tag().size() + message.ordering_key().size();
  if (message.has_origin()) bytes += message.origin().ByteSizeLong();
  if (message.has_event()) bytes += message.event().ByteSizeLong();
  for (const std::string& key : message.keys()) bytes += key.size();
  for (const auto& [name, value] : message.properties()) bytes += name.size() + value.size();
  return bytes;
}

Refusal ValidateMessages(const Messages& messages) {
  if (messages.empty()) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "the request has no message; give at least one");
  }
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of messages", messages.size(), limits::kMessagesPerRequest));
  std::size_t bytes = 0;
  for (const v1::Message& message : messages) {
    ESCROW_RETURN_IF_REFUSED(ValidateMessage(message));
    bytes += message.body().size() + AttributeBytes(message);
  }
  if (bytes > limits::kBytesPerRequest) {
    return Refuse(v1::Error::TOO_LARGE, "the messages have ", bytes, " bytes, over the limit of ",
                  FormatByteSize(limits::kBytesPerRequest), " for one request; send fewer at once");
  }
  return kAccepted;
}

Refusal ValidateLength(absl::string_view what, absl::string_view text, std::size_t limit) {
  if (text.size() <= limit) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, what, " has ", text.size(), " bytes; use at most ",
                limit);
}

Refusal ValidateCount(absl::string_view what, std::uint64_t count, std::uint64_t limit) {
  if (count <= limit) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, what, " is ", count, "; use at most ", limit);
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

std::string CutText(absl::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  while (limit > 0 && (text[limit] & 0xC0) == 0x80) --limit;
  return std::string(text.substr(0, limit));
}

}  // namespace escrow::core
