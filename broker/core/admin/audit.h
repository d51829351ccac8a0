// The audit trail: whatever an operator's command changes is recorded with who and why.
#pragma once

#include <optional>

#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

// The entry for each command that operators change something with.
v1::AuditEntry DescribeAction(const v1::ForceDecisionRequest& request);
v1::AuditEntry DescribeAction(const v1::CheckNowRequest& request);
v1::AuditEntry DescribeAction(const v1::ResendRequest& request);
v1::AuditEntry DescribeAction(const v1::DismissConflictRequest& request);
v1::AuditEntry DescribeAction(const v1::ForceBranchRequest& request);
v1::AuditEntry DescribeAction(const v1::ConfigureProducerGroupRequest& request);
v1::AuditEntry DescribeAction(const v1::CreateTopicRequest& request);
v1::AuditEntry DescribeAction(const v1::DeleteTopicRequest& request);
v1::AuditEntry DescribeAction(const v1::CreateGroupRequest& request);
v1::AuditEntry DescribeAction(const v1::ConfigureGroupRequest& request);
v1::AuditEntry DescribeAction(const v1::SeekGroupRequest& request);
v1::AuditEntry DescribeAction(const v1::DeleteGroupRequest& request);
v1::AuditEntry DescribeAction(const v1::ForgetFilterRequest& request);
v1::AuditEntry DescribeAction(const v1::RedriveRequest& request);
v1::AuditEntry DescribeAction(const v1::SetPauseRequest& request);
// Services recall too, in numbers that would flush the trail. Only a key tells an operator from
// them.
std::optional<v1::AuditEntry> DescribeRecall(const v1::RecallRequest& request,
                                             const Principal& principal);

void Audit(Writer& writer, v1::AuditEntry action, const Call& call);

Refusal ListAudit(const State& state, const v1::ListAuditRequest& request, Call& call);

}  // namespace escrow::core
