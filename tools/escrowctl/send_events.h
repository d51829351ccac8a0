#pragma once

#include "tools/escrowctl/events/event_file.h"
#include "tools/escrowctl/nouns.h"

namespace escrow::ctl {

// Sends them in order, in as few requests as they fit in, and reports the duplicates. A failure
// says how many were sent.
absl::Status SendEvents(Context& context, const std::string& topic, const EventFile& file);

}  // namespace escrow::ctl
