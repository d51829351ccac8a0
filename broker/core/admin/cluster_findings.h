// What is wrong with a cluster, and what to do about it.
#pragma once

#include <vector>

#include "escrow/v1/admin.pb.h"

namespace escrow::core {

// The worst comes first. It needs no core, since a cluster without a leader has none.
std::vector<v1::Finding> FindClusterProblems(const v1::GetClusterResponse& cluster);

}  // namespace escrow::core
