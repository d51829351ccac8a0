// Why undecided transactions wait.
#pragma once

#include <string>

#include "broker/core/checking.h"

namespace escrow::core {

// For the transactions of one producer group.
class Waiting {
 public:
  Waiting(const Context& context, const Checking& checking, const std::string& group)
      : context_(context),
        has_checker_(checking.CountCheckers(group) > 0),
        paused_(context.ChecksOf(group).paused) {}

  v1::WaitReason ReasonOf(const Transaction& transaction) const;
  std::string Explain(const Transaction& transaction) const;
  bool has_checker() const { return has_checker_; }

 private:
  const Context& context_;
  const bool has_checker_;
  const bool paused_;
};

Refusal CountTransactions(Context& context, const Checking& checking,
                          const v1::CountTransactionsRequest& request, Call& call);

}  // namespace escrow::core
