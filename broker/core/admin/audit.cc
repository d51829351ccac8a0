#include "broker/core/admin/audit.h"

#include <limits>
#include <ranges>

#include "absl/strings/ascii.h"
#include "broker/core/base/proto_text.h"
#include "broker/core/base/validation.h"
#include "common/utf8.h"

namespace escrow::core {
namespace {

v1::AuditEntry Action(const auto& request, const std::string& action, const std::string& target,
                      const std::string& detail = "") {
  v1::AuditEntry entry;
  entry.set_by(request.operator_name());
  entry.set_reason(request.reason());
  entry.set_action(action);
  entry.add_targets(TruncateUtf8(target, 2 * limits::kRemark));
  entry.set_detail(TruncateUtf8(detail, limits::kRemark));
  return entry;
}

// For a request that changes the settings of a consumer or producer group.
v1::AuditEntry DescribeSettings(const auto& request, const std::string& noun,
                                const std::string& prefix) {
  auto settings = request.settings();
  settings.DiscardUnknownFields();
  const std::string detail = prefix + ProtoLine(settings);
  if (detail == "paused: true") return Action(request, noun + " pause", request.group());
  if (detail == "paused: false") return Action(request, noun + " resume", request.group());
  return Action(request, noun + " set", request.group(), detail);
}

std::string OnTopic(const auto& request) {
  return request.topic().empty() ? request.group() : request.group() + " on " + request.topic();
}

std::string IfDiscarding(const auto& request) {
  return request.discard_owed() ? "discarding what was owed" : "";
}

}  // namespace

v1::AuditEntry DescribeAction(const v1::ForceDecisionRequest& request) {
  return Action(request, request.outcome() == v1::OUTCOME_COMMIT ? "txn commit" : "txn rollback",
                request.id());
}

v1::AuditEntry DescribeAction(const v1::CheckNowRequest& request) {
  return Action(request, "txn check", request.id());
}

v1::AuditEntry DescribeAction(const v1::ResendRequest& request) {
  return Action(request, "txn resend", request.id());
}

v1::AuditEntry DescribeAction(const v1::DismissConflictRequest& request) {
  return Action(request, "txn dismiss", request.id());
}

v1::AuditEntry DescribeAction(const v1::ForceBranchRequest& request) {
  const std::string& verb = v1::ForceBranchRequest::Action_Name(request.action());
  return Action(request, "xa " + absl::AsciiStrToLower(verb), request.name());
}

v1::AuditEntry DescribeAction(const v1::ConfigureProducerGroupRequest& request) {
  return DescribeSettings(request, "producer", request.reset() ? "reset " : "");
}

v1::AuditEntry DescribeAction(const v1::CreateTopicRequest& request) {
  return Action(request, "topic create", request.name(),
                request.queues() == 0 ? "" : absl::StrCat("queues: ", request.queues()));
}

v1::AuditEntry DescribeAction(const v1::DeleteTopicRequest& request) {
  return Action(request, "topic delete", request.name(), IfDiscarding(request));
}

v1::AuditEntry DescribeAction(const v1::CreateGroupRequest& request) {
  return Action(request, "group create", OnTopic(request), ProtoLine(request.start()));
}

v1::AuditEntry DescribeAction(const v1::ConfigureGroupRequest& request) {
  return DescribeSettings(request, "group", "");
}

v1::AuditEntry DescribeAction(const v1::SeekGroupRequest& request) {
  return Action(request, "group seek", OnTopic(request), ProtoLine(request.to()));
}

v1::AuditEntry DescribeAction(const v1::DeleteGroupRequest& request) {
  return Action(request, "group delete", OnTopic(request), IfDiscarding(request));
}

v1::AuditEntry DescribeAction(const v1::ForgetFilterRequest& request) {
  return Action(request, "group forget-filter", OnTopic(request), request.filter());
}

v1::AuditEntry DescribeAction(const v1::RedriveRequest& request) {
  return Action(request, request.discard() ? "dlq discard" : "dlq redrive", request.group());
}

v1::AuditEntry DescribeAction(const v1::SetPauseRequest& request) {
  const bool pauses = request.checks() || request.delivery();
  const auto word = [](bool paused) { return paused ? "paused" : "running"; };
  std::string detail =
      request.has_checks() ? absl::StrCat("checks: ", word(request.checks()), " ") : "";
  if (request.has_delivery()) absl::StrAppend(&detail, "delivery: ", word(request.delivery()));
  absl::StripTrailingAsciiWhitespace(&detail);
  return Action(request, pauses ? "pause" : "resume", "broker", detail);
}

std::optional<v1::AuditEntry> DescribeRecall(const v1::RecallRequest& request,
                                             const Principal& principal) {
  if (principal == nullptr || !Rights(principal).Cover(v1::Grant::ADMINISTER, "", "")) {
    return std::nullopt;
  }
  v1::AuditEntry entry;
  entry.set_action("recall");
  entry.add_targets(TruncateUtf8(request.message_id(), limits::kRemark));
  return entry;
}

void Audit(Writer& writer, v1::AuditEntry action, const Call& call) {
  action.set_by(call.OperatorName(action.by()));
  if (const Principal& principal = call.caller.principal)
    action.set_access_key(principal->access_key());
  if (!call.audit_targets.empty()) {
    action.mutable_targets()->Assign(call.audit_targets.begin(), call.audit_targets.end());
    action.set_count(call.audited_count);
  }
  records::Record record;
  *record.mutable_audited() = std::move(action);
  writer.Write(record);
}

Refusal ListAudit(const State& state, const v1::ListAuditRequest& request, Call& call) {
  int page_size = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageSize(request.page_size(), page_size));
  std::uint64_t from = std::numeric_limits<std::uint64_t>::max();
  ESCROW_RETURN_IF_REFUSED(ParsePageToken(request.page_token(), from));
  v1::ListAuditResponse& response = *call.reply.mutable_list_audit();
  std::size_t bytes = 0;
  for (const v1::AuditEntry& entry : std::views::reverse(state.audit.entries())) {
    if (entry.number() > from) continue;
    if (response.entries_size() == page_size || bytes >= limits::kShownBytes) {
      response.set_next_page_token(absl::StrCat(entry.number()));
      break;
    }
    bytes += (*response.add_entries() = entry).ByteSizeLong();
  }
  return kAccepted;
}

}  // namespace escrow::core
