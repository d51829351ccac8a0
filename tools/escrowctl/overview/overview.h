// The broker at a glance: what `status` and `top` show.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/escrowctl/client.h"
#include "tools/escrowctl/output.h"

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

struct Overview {
  v1::GetStatusResponse status;
  // The oldest first.
  std::vector<WaitingCount> waiting;
  // Consumer groups that lag or are paused, the furthest behind first.
  std::vector<v1::GroupInfo> behind;
  // Those whose lag is their dead letters.
  std::vector<v1::GroupInfo> dead_letters;
  std::vector<std::string> paused_producer_groups;
  // XA branches that an operator has decided, until they are forgotten.
  std::vector<v1::BranchInfo> heuristic;
};

absl::StatusOr<Overview> FetchOverview(Client& client);

// A status with its totals, its tables and its `problems`, each of which has a remedy.
Json ToJson(const Overview& overview);

// Adds the problems and tables of such an object, with up to `rows` of each.
void DescribeOverview(const Json& overview, std::size_t rows, Report& report);

}  // namespace escrow::ctl
