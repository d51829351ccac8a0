#include "sdk-common/src/validate.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/request_checks.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "common/utf8.h"
#include "sdk-common/src/credentials.h"
#include "sdk-common/src/failure.h"

namespace escrow::sdk {
namespace {

// The public header cannot include the limits.
static_assert(kMaxBodyBytes == request_limits::kBody);

absl::Status AsFailure(const absl::Status& checked) {
  if (checked.ok()) return checked;
  return Failure(absl::IsOutOfRange(checked) ? ErrorKind::kTooLarge : ErrorKind::kInvalidArgument,
                 checked.message());
}

absl::Status ValidateExpiry(const Message& message) {
  if (message.time_to_live && message.time_to_live->count() <= 0) {
    return Failure(ErrorKind::kInvalidArgument,
                   "time_to_live must be above 0; leave it unset for a message that never expires");
  }
  // A refusal by the broker would come too late for a message that waits in an outbox.
  constexpr std::chrono::system_clock::time_point kEarliest(std::chrono::seconds(100'000'000));
  if (!message.expires_at || *message.expires_at >= kEarliest) return absl::OkStatus();
  return Failure(ErrorKind::kInvalidArgument,
                 "expires_at is before 1974; for a duration, set time_to_live");
}

// Gives what it counts against a request's bytes. The broker also counts an event's framing.
absl::StatusOr<std::size_t> ValidateMessage(const Message& message) {
  ESCROW_RETURN_IF_ERROR(ValidateName("topic", message.topic));
  ESCROW_RETURN_IF_ERROR(ValidateExpiry(message));
  request_limits::MessageSize size = {.body = message.body.size(),
                                      .ordering_key = message.ordering_key.size(),
                                      .key_count = message.keys.size(),
                                      .property_count = message.properties.size()};
  bool utf8 = true;
  const auto take = [&](const std::string& text) {
    size.attributes += text.size();
    utf8 = utf8 && IsUtf8(text);
  };
  take(message.tag);
  take(message.ordering_key);
  if (const std::optional<Event>& event = message.event) {
    for (const std::string* text : {&event->source, &event->id, &event->type, &event->subject,
                                    &event->time, &event->data_content_type, &event->data_schema}) {
      take(*text);
    }
  }
  for (const std::string& key : message.keys) take(key);
  for (const auto& [name, value] : message.properties) {
    take(name);
    take(value);
  }
  ESCROW_RETURN_IF_ERROR(AsFailure(request_limits::CheckMessage(size)));
  if (utf8) return size.total();
  return Failure(ErrorKind::kInvalidArgument,
                 "a tag, key or property is not valid UTF-8; encode it as text, or move it into "
                 "the body");
}

}  // namespace

absl::Status ValidateText(absl::string_view what, const std::string& text, std::size_t max_bytes) {
  ESCROW_RETURN_IF_ERROR(AsFailure(request_limits::CheckLength(what, text.size(), max_bytes)));
  if (IsUtf8(text)) return absl::OkStatus();
  return Failure(ErrorKind::kInvalidArgument,
                 absl::StrCat(what, " \"", absl::CHexEscape(text), "\" must be valid UTF-8"));
}

absl::Status ValidateName(absl::string_view what, const std::string& name) {
  ESCROW_RETURN_IF_ERROR(ValidateText(what, name, request_limits::kName));
  return AsFailure(request_limits::CheckName(what, name));
}

absl::Status ValidateCount(absl::string_view what, std::uint64_t count, std::uint64_t least,
                           std::uint64_t most) {
  if (count >= least && count <= most) return absl::OkStatus();
  return Failure(ErrorKind::kInvalidArgument,
                 absl::StrCat(what, " is ", count, "; it must be from ", least, " to ", most));
}

absl::Status ValidateDuration(absl::string_view what, std::chrono::milliseconds duration,
                              std::chrono::milliseconds least, std::chrono::milliseconds most) {
  if (duration >= least && duration <= most) return absl::OkStatus();
  return Failure(ErrorKind::kInvalidArgument,
                 absl::StrCat(what, " is ", duration.count(), "ms; it must be from ",
                              FormatDuration(least), " to ", FormatDuration(most)));
}

absl::Status ValidateReceipts(std::span<const Receipt> receipts) {
  constexpr std::size_t kMaxReceiptBytes = 1024;
  ESCROW_RETURN_IF_ERROR(ValidateCount("the number of receipts", receipts.size(), 0, kMaxReceipts));
  for (const Receipt& receipt : receipts) {
    ESCROW_RETURN_IF_ERROR(ValidateText("a receipt", receipt.token, kMaxReceiptBytes));
  }
  return absl::OkStatus();
}

absl::Status ValidateConnection(std::span<const std::string> brokers,
                                const ConnectionOptions& options) {
  if (brokers.empty()) {
    return Failure(ErrorKind::kInvalidArgument,
                   "`brokers` is empty; give an address such as localhost:8081");
  }
  for (const std::string& address : brokers) {
    if (Address::ParseServer(address)) continue;
    return Failure(
        ErrorKind::kInvalidArgument,
        absl::StrCat("\"", absl::CHexEscape(address),
                     "\" is not a broker address; write HOST:PORT, as in localhost:8081"));
  }
  constexpr std::chrono::milliseconds kLeast(1);
  constexpr std::chrono::hours kMost(24);
  ESCROW_RETURN_IF_ERROR(
      ValidateDuration("connect_timeout", options.connect_timeout, kLeast, kMost));
  ESCROW_RETURN_IF_ERROR(
      ValidateDuration("request_timeout", options.request_timeout, kLeast, kMost));
  ESCROW_RETURN_IF_ERROR(Credentials::Load(options).status());
  return ValidateText("client_name", options.client_name, request_limits::kClientName);
}

absl::Status ValidateBatchSize(std::size_t messages, std::size_t bytes) {
  return AsFailure(request_limits::CheckBatch(messages, bytes));
}

absl::StatusOr<std::size_t> ValidateMessages(std::span<const Message> messages) {
  std::size_t bytes = 0;
  for (const Message& message : messages) {
    ESCROW_ASSIGN_OR_RETURN(const std::size_t message_bytes, ValidateMessage(message));
    bytes += message_bytes;
  }
  ESCROW_RETURN_IF_ERROR(ValidateBatchSize(messages.size(), bytes));
  return bytes;
}

}  // namespace escrow::sdk
