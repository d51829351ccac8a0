// The audit trail: whatever an operator's command changes is recorded with who and why.
#pragma once

#include <optional>

#include "broker/core/context.h"

namespace escrow::core {

// Nothing for a command that only looks.
std::optional<v1::AuditEntry> DescribeAction(const v1::Command& command,
                                             const Principal& principal);
void Audit(Context& context, v1::AuditEntry action, const Call& call);

Refusal ListAudit(Context& context, const v1::ListAuditRequest& request, Call& call);

}  // namespace escrow::core
