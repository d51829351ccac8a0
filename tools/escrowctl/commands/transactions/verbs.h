// The verbs of `escrowctl txn` that have files of their own.
#pragma once

#include "tools/escrowctl/cli/command.h"

namespace escrow::ctl {

// commit, rollback and check.
void AddTxnSettling(Command& noun);
void AddTxnFind(Command& noun);
void AddTxnCount(Command& noun);
void AddTxnConflicts(Command& noun);
void AddTxnResend(Command& noun);
void AddTxnDismiss(Command& noun);
void AddTxnExport(Command& noun);

}  // namespace escrow::ctl
