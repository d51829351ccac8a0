#pragma once

#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/events/event_file.h"

namespace escrow::ctl {

// A quota or a busy broker slows a large input down, and does not end it. `remedy` is for a lost
// reply.
absl::StatusOr<v1::SendResponse> SendWithRetries(Client& client, const v1::SendRequest& request,
                                                 const std::string& remedy);

// Sends them in order, in as few requests as they fit in, and reports the duplicates. A failure
// says how many were sent.
absl::Status SendEvents(Context& context, const std::string& topic, const EventFile& file);

}  // namespace escrow::ctl
