// How many transactions wait, by producer group and reason.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/escrowctl/client/client.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

// The undecided transactions of one producer group that wait for one reason.
struct WaitingCount {
  std::string group;
  v1::WaitReason reason = v1::WAIT_REASON_UNSPECIFIED;
  std::uint64_t transactions = 0;
  std::int64_t oldest_age_ms = 0;
  bool has_checker = false;
};

// By group, then reason.
absl::StatusOr<std::vector<WaitingCount>> CountWaiting(Client& client);
Json ToJson(const WaitingCount& count);
Columns WaitingColumns();

}  // namespace escrow::ctl
