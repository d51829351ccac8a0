#include "sdk-common/src/validate.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/request_limits.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "sdk-common/src/credentials.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/text.h"

namespace escrow::sdk {
namespace {

// The public header cannot include the limits.
static_assert(kMaxBodyBytes == request_limits::kBody);

absl::Status TooLarge(absl::string_view what, std::size_t bytes, std::size_t limit,
                      absl::string_view remedy) {
  return Failure(ErrorKind::kTooLarge,
                 absl::StrCat(what, ": ", bytes, " bytes is over the limit of ",
                              FormatByteSize(limit), "; ", remedy));
}

bool IsAddress(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  if (colon == 0 || colon == std::string::npos) return false;
  const std::string host = address.substr(0, colon);
  const std::string digits = address.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const auto fits_host = [bracketed](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' ||
           (bracketed && (c == '[' || c == ']' || c == ':'));
  };
  int port = 0;
  return std::ranges::all_of(host, fits_host) && std::ranges::all_of(digits, absl::ascii_isdigit) &&
         absl::SimpleAtoi(digits, &port) && port >= 1 && port <= 65535;
}

// Returns the size of tag, keys and properties together.
absl::StatusOr<std::size_t> ValidateLabels(const Message& message) {
  if (message.keys.size() > request_limits::kKeys ||
      message.properties.size() > request_limits::kProperties) {
    return Failure(
        ErrorKind::kTooLarge,
        absl::StrCat("a message takes at most ", request_limits::kKeys, " keys and ",
                     request_limits::kProperties, " properties; move the rest into the body"));
  }
  std::size_t bytes = 0;
  bool utf8 = true;
  const auto take = [&](const std::string& text) {
    bytes += text.size();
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
  if (bytes > request_limits::kAttributeBytes) {
    return TooLarge("tag, keys and properties", bytes, request_limits::kAttributeBytes,
                    "move some into the body");
  }
  if (!utf8) {
    return Failure(ErrorKind::kInvalidArgument,
                   "a tag, key or property is not valid UTF-8; encode it as text, or move it into "
                   "the body");
  }
  return bytes;
}

}  // namespace

absl::Status ValidateText(absl::string_view what, const std::string& text, std::size_t max_bytes) {
  if (text.size() > max_bytes) {
    return Failure(ErrorKind::kInvalidArgument,
                   absl::StrCat(what, " is ", text.size(), " bytes long; use at most ", max_bytes));
  }
  if (!IsUtf8(text)) {
    return Failure(ErrorKind::kInvalidArgument,
                   absl::StrCat(what, " \"", absl::CHexEscape(text), "\" must be valid UTF-8"));
  }
  return absl::OkStatus();
}

absl::Status ValidateName(absl::string_view what, const std::string& name) {
  if (name.empty()) {
    return Failure(ErrorKind::kInvalidArgument,
                   absl::StrCat(what, " is empty; give it a name of A-Z a-z 0-9 _ - and ."));
  }
  return ValidateText(what, name, request_limits::kName);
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
    if (IsAddress(address)) continue;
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
  if (bytes > request_limits::kBytesPerRequest) {
    return TooLarge("batch", bytes, request_limits::kBytesPerRequest, "split it into several");
  }
  return ValidateCount("the number of messages", messages, 1, request_limits::kMessagesPerRequest);
}

absl::StatusOr<std::size_t> ValidateMessages(std::span<const Message> messages) {
  std::size_t bytes = 0;
  for (const Message& message : messages) {
    ESCROW_RETURN_IF_ERROR(ValidateName("the topic", message.topic));
    if (message.body.size() > kMaxBodyBytes) {
      return TooLarge("message body", message.body.size(), kMaxBodyBytes,
                      "store the data elsewhere and send a reference");
    }
    ESCROW_ASSIGN_OR_RETURN(const std::size_t label_bytes, ValidateLabels(message));
    bytes += message.body.size() + label_bytes;
  }
  ESCROW_RETURN_IF_ERROR(ValidateBatchSize(messages.size(), bytes));
  return bytes;
}

}  // namespace escrow::sdk
