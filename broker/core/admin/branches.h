// Branches as operators see and settle them.
#pragma once

#include "broker/core/sessions.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/transactions/xa/outcomes.h"

namespace escrow::core {

class BranchAdmin {
 public:
  BranchAdmin(const State& state, const Moment& now, const Timers& timers, Decider& decider,
              BranchOutcomes& branch_outcomes)
      : state_(state),
        now_(now),
        timers_(timers),
        decider_(decider),
        branch_outcomes_(branch_outcomes) {}

  Refusal ListBranches(const v1::ListBranchesRequest& request, Call& call);
  Refusal GetBranch(const v1::GetBranchRequest& request, Call& call);
  Refusal ForceBranch(const v1::ForceBranchRequest& request, Call& call);

 private:
  void DescribeBranch(const records::Branch& branch, v1::BranchInfo& info) const;
  Refusal ForceOutcome(records::Branch& branch, const Verdict& verdict,
                       v1::ForceBranchResponse& response);

  const State& state_;
  const Moment& now_;
  const Timers& timers_;
  Decider& decider_;
  BranchOutcomes& branch_outcomes_;
};

// What the branch waits for.
std::string WhyWaiting(const State& state, const Moment& now, const Timers& timers,
                       const records::Branch& branch);

}  // namespace escrow::core
