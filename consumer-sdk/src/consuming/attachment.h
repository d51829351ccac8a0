// What keeps a subscription attached to a temporary or exclusive group. It has no thread or lock.
#pragma once

#include <optional>
#include <string>

#include "escrow/subscription.h"
#include "escrow/v1/broker.pb.h"
#include "sdk-common/src/session/request.h"

namespace escrow::sdk {

bool IsTemporaryTopic(const std::string& topic);

class Attachment {
 public:
  // Nothing if the subscription needs none.
  static std::optional<Attachment> For(const std::string& group, const std::string& topic,
                                       const SubscribeOptions& options);

  const std::string& owner() const { return request_.owner(); }
  // The broker has confirmed it, on this stream or an earlier one.
  bool is_made() const { return request_.resume(); }
  void OnAttached() { request_.set_resume(true); }
  // Whether this refusal, of an attach or a pull, says that the group is gone or another's.
  bool IsLost(const absl::Status& refusal) const;

  Request AttachCommand() const { return {v1::Command::kAttach, request_}; }
  Request DetachCommand() const;

 private:
  v1::AttachRequest request_;
};

}  // namespace escrow::sdk
