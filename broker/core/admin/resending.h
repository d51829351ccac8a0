// The remedy for a wrong rollback: the decision stands, and its messages go out once, as new ones.
#pragma once

#include <optional>

#include "broker/core/sending.h"

namespace escrow::core {

Refusal Resend(Context& context, Sending& sending, const v1::ResendRequest& request, Call& call);

// The record of the send, if the transaction has been resent.
Refusal FindResend(Context& context, TransactionId id, std::optional<records::Record>& sent);

}  // namespace escrow::core
