#include "common/request_checks.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace escrow::request_limits {
namespace {

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-.%|", c); }

std::string QuoteName(absl::string_view name) {
  return absl::StrCat("'", absl::CHexEscape(name.substr(0, kName)),
                      name.size() > kName ? "...'" : "'");
}

absl::Status CheckBytes(absl::string_view subject, std::size_t bytes, std::size_t limit,
                        absl::string_view remedy) {
  if (bytes <= limit) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat(subject, " ", bytes, " bytes, over the limit of ",
                                            FormatByteSize(limit), "; ", remedy));
}

}  // namespace

absl::Status CheckName(absl::string_view what, absl::string_view name) {
  if (!name.empty() && name.size() <= kName && std::ranges::all_of(name, IsNameCharacter)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(QuoteName(name), " is an illegal ", what,
                                                 " name; use 1 to ", kName,
                                                 " letters, digits, '_', '-', '.', '%' and '|'"));
}

absl::Status CheckTopicName(absl::string_view name) {
  if (absl::StartsWithIgnoreCase(name, "RMQ_SYS_") ||
      (absl::StartsWith(name, "%") && !absl::StartsWith(name, kTemporaryPrefix))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "topic ", QuoteName(name),
        " is reserved for the broker; choose a name that begins with neither RMQ_SYS_ nor %"));
  }
  return CheckName("topic", name);
}

absl::Status CheckLength(absl::string_view what, std::size_t bytes, std::size_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(what, " has ", bytes, " bytes; use at most ", limit));
}

absl::Status CheckCount(absl::string_view what, std::uint64_t count, std::uint64_t limit) {
  if (count <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(what, " is ", count, "; use at most ", limit));
}

absl::Status CheckMessage(const MessageSize& size) {
  ESCROW_RETURN_IF_ERROR(
      CheckBytes("the body has", size.body, kBody, "store it elsewhere and send a reference"));
  ESCROW_RETURN_IF_ERROR(CheckLength("the ordering key", size.ordering_key, kOrderingKey));
  ESCROW_RETURN_IF_ERROR(CheckCount("the number of keys", size.key_count, kKeys));
  ESCROW_RETURN_IF_ERROR(CheckCount("the number of properties", size.property_count, kProperties));
  return CheckBytes("tag, keys, properties and event attributes have", size.attributes,
                    kAttributeBytes, "move large values to the body");
}

absl::Status CheckBatch(std::size_t messages, std::size_t bytes) {
  if (messages == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the request has no message; give 1 to ", kMessagesPerRequest));
  }
  ESCROW_RETURN_IF_ERROR(CheckCount("the number of messages", messages, kMessagesPerRequest));
  return CheckBytes("the messages of the request have", bytes, kBytesPerRequest,
                    "send fewer at once");
}

}  // namespace escrow::request_limits
