// Committing, rolling back or checking many transactions.
#pragma once

#include <string>

#include "tools/escrowctl/commands/transactions/selection.h"

namespace escrow::ctl {

constexpr const char* kGuardWarning =
    "Warning: this bypasses the guard. No producer's database is asked, and it is final.";

struct SettleArgs {
  // Without one, a check.
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  TxnSelection selection;
  std::string reason;
  bool dry_run = false;
  bool yes = false;

  bool checks() const { return outcome == v1::OUTCOME_UNSPECIFIED; }
  bool commits() const { return outcome == v1::OUTCOME_COMMIT; }
};

// Looks them all up, asks once, and acts on exactly those that it counted. However it ends, the
// summary accounts for each of them.
absl::Status SettleMany(Context& context, const SettleArgs& args);

}  // namespace escrow::ctl
