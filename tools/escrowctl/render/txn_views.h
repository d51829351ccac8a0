// A transaction, for people.
#pragma once

#include <string>

#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

std::string AsDecision(const Json& decision);

// For an object made from TransactionInfo or GetTransactionResponse.
Report TransactionSummary(const Json& transaction);
void DescribeHistory(const Json& transaction, Report& report);
// Adds the messages and the history of an object made from GetTransactionResponse.
void DescribeContent(const Json& transaction, Report& report);

}  // namespace escrow::ctl
