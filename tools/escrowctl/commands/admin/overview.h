// The broker at a glance: what `status` and `top` show.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/escrowctl/client/client.h"
#include "tools/escrowctl/commands/transactions/waiting_counts.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

struct Overview {
  v1::GetStatusResponse status;
  // The oldest first.
  std::vector<WaitingCount> waiting;
  // Consumer groups that lag or are paused, the furthest behind first.
  std::vector<v1::GroupInfo> behind;
  std::uint64_t dead_letters = 0;
  // XA branches that an operator has decided, until they are forgotten.
  std::vector<v1::BranchInfo> heuristic;
};

absl::StatusOr<Overview> FetchOverview(Client& client);

// A status with its totals, its tables and the broker's findings as `problems`.
Json ToJson(const Overview& overview);

// Adds the problems and tables of such an object, with up to `rows` of each.
void DescribeOverview(const Json& overview, std::size_t rows, Report& report);

}  // namespace escrow::ctl
