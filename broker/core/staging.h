// The rules for transactions that are built in parts, of sends and acks: no subset can commit.
#pragma once

#include "broker/core/sending.h"

namespace escrow::core {

Refusal Stage(Context& context, Sending& sending, v1::StageRequest& request, Call& call);

// What one request adds to a transaction, which it begins if that is not undecided yet.
struct Addition {
  TransactionId id;
  // Either may be null.
  Messages* messages = nullptr;
  const Receipts* receipts = nullptr;
  // See records::Staged.
  bool open = true;
  std::uint32_t wait_ms = 0;
  bool coordinated = false;
};

// The steps of Stage(), which XA takes too.
Refusal ValidateOperations(const Messages& messages, const Receipts& receipts);
Refusal Append(Context& context, Sending& sending, const Addition& addition);

}  // namespace escrow::core
