#include "consumer-sdk/src/consuming/attachment.h"

#include "common/request_limits.h"
#include "consumer-sdk/src/consuming/commands.h"
#include "sdk-common/src/uuid.h"

namespace escrow::sdk {

bool IsTemporaryTopic(const std::string& topic) {
  return topic.starts_with(request_limits::kTemporaryPrefix);
}

std::optional<Attachment> Attachment::For(const std::string& group, const std::string& topic,
                                          const SubscribeOptions& options) {
  const bool temporary = options.temporary || group.starts_with(request_limits::kTemporaryPrefix);
  if (!temporary && !options.exclusive) return std::nullopt;
  Attachment attachment;
  v1::AttachRequest& request = attachment.request_;
  request.set_owner(RandomUuid());
  request.set_group(group);
  request.set_topic(topic);
  *request.mutable_start() = StartToWire(options.start);
  request.set_exclusive(options.exclusive);
  request.set_temporary(temporary);
  request.set_linger_ms(static_cast<std::uint32_t>(options.linger.count()));
  return attachment;
}

bool Attachment::IsLost(const absl::Status& refusal) const {
  const ErrorKind kind = KindOf(refusal);
  return kind == ErrorKind::kInUse ||
         (is_made() && (kind == ErrorKind::kGroupNotFound || kind == ErrorKind::kTopicNotFound));
}

Request Attachment::DetachCommand() const {
  v1::DetachRequest detach;
  detach.set_owner(request_.owner());
  detach.set_group(request_.group());
  detach.set_topic(request_.topic());
  return {v1::Command::kDetach, detach};
}

}  // namespace escrow::sdk
