#include "tools/escrowctl/events/message_limits.h"

#include <algorithm>

#include "broker/core/validation.h"
#include "common/status_macros.h"
#include "tools/escrowctl/failure.h"

namespace escrow::ctl {
namespace {

absl::Status CheckLimit(const char* what, std::size_t count, const char* unit, std::size_t limit) {
  if (count <= limit) return absl::OkStatus();
  return Refused(what, " ", count, " ", unit, ", over the limit of ", limit);
}

}  // namespace

absl::Status BodyTooLarge() {
  return Refused("its data is over the limit of ", FormatByteSize(kLargestBody),
                 "; store it elsewhere and send a reference");
}

absl::Status CheckLimits(const v1::Message& message) {
  if (message.body().size() > kLargestBody) return BodyTooLarge();
  ESCROW_RETURN_IF_ERROR(CheckLimit("its ordering key has", message.ordering_key().size(), "bytes",
                                    request_limits::kOrderingKey));
  ESCROW_RETURN_IF_ERROR(
      CheckLimit("it has", message.keys().size(), "keys", request_limits::kKeys));
  ESCROW_RETURN_IF_ERROR(
      CheckLimit("it has", message.properties().size(), "extensions", request_limits::kProperties));
  return CheckLimit("its attributes have", core::AttributeBytes(message), "bytes",
                    request_limits::kAttributeBytes);
}

std::size_t CountForOneSend(std::span<const v1::Message> messages) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < std::min(messages.size(), kMessagesPerSend); ++count) {
    bytes += messages[count].ByteSizeLong();
    if (count > 0 && bytes > request_limits::kBytesPerRequest) break;
  }
  return count;
}

}  // namespace escrow::ctl
