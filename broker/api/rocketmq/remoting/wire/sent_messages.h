// The messages of a send request, in the core's form.
#pragma once

#include <cstdint>
#include <string>

#include "broker/api/rocketmq/remoting/wire/properties.h"
#include "broker/core/base/validation.h"
#include "common/remoting/frame.h"

namespace escrow::api::rocketmq::remoting {

struct SentMessages {
  core::Messages messages;
  // A batch has none. The request's own fields fill in what its properties leave out.
  SendOptions options;
  absl::string_view topic;
  // Negative if the broker is to choose.
  std::int64_t queue = -1;
  // The same for every try of one send, whichever connection and queue it takes. Empty if a message
  // has no id.
  std::string retry_key;
};

// Takes the requests 10, 310 and 320. The result points into the frame.
core::Refusal ImportSend(const Frame& frame, const std::string& born_host, std::int64_t now_ms,
                         SentMessages& sent);

}  // namespace escrow::api::rocketmq::remoting
