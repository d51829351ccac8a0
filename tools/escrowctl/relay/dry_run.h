// escrowctl relay --dry-run.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "tools/escrowctl/relay/outbox.h"
#include "tools/escrowctl/relay/row_event.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

// Lists the unsent rows of a read-only outbox in order, each with what would become of it. Fails if
// one could not be sent.
absl::Status PrintDryRun(const Output& output, Outbox& outbox, const EventDefaults& defaults,
                         std::uint64_t batch_size);

}  // namespace escrow::ctl
