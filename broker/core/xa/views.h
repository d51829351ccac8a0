// Branches as operators see and settle them.
#pragma once

#include "broker/core/context.h"

namespace escrow::core {

Refusal ListBranches(Context& context, const v1::ListBranchesRequest& request, Call& call);
Refusal GetBranch(Context& context, const v1::GetBranchRequest& request, Call& call);
Refusal ForceBranch(Context& context, const v1::ForceBranchRequest& request, Call& call);

absl::string_view WordFor(v1::BranchState state);
// What the branch waits for.
std::string WhyWaiting(const Context& context, const records::Branch& branch);
v1::Error RefuseUnknownBranch(absl::string_view name);

}  // namespace escrow::core
