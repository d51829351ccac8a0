// Reads the messages that an effect refers to into it.
#pragma once

#include "absl/status/status.h"
#include "broker/core/ports.h"
#include "storage/log/commit_log.h"

namespace escrow::runtime {

// `items` are the effect's `to_load`. A reply lists what cannot be read in its `damaged`. A check
// has no such list, so for it that is an error. So is damage that a peer may yet mend, after which
// the call can be repeated; only a pull leaves out a message that has to wait for an absent peer,
// and offers it again when its lease ends. Safe on any thread.
absl::Status LoadMessages(const storage::PinnedItems& items, core::Effect& effect);

}  // namespace escrow::runtime
