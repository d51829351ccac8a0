// escrowctl audit: what operators have changed.
#include "absl/strings/match.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

struct AuditArgs {
  std::optional<std::int64_t> since_ms;
  std::string by;
  std::string action;
  std::uint64_t limit = 100;

  bool Selects(const v1::AuditEntry& entry) const {
    return std::max(entry.at_ms(), entry.last_at_ms()) >= since_ms.value_or(0) &&
           absl::StartsWith(entry.action(), action) &&
           (absl::StrContains(entry.by(), by) || entry.access_key() == by);
  }
};

std::string AsOperator(const Json& entry) {
  const Json& key = entry.at("access_key");
  return AsText(entry.at("by")) + (key.is_null() ? "" : " (key " + AsText(key) + ")");
}

std::string AsTargets(const Json& entry) {
  const Json& targets = entry.at("targets");
  const auto count = entry.at("count").get<std::uint64_t>();
  if (targets.empty()) return "";
  return AsText(targets[0]) + (count > 1 ? absl::StrCat(" and ", count - 1, " more") : "");
}

absl::Status ListAudit(Context& context, const AuditArgs& args) {
  ListPrinter list(context.output, {{"TIME", "at_ms", AsTime},
                                    {"BY", "", AsOperator},
                                    {"ACTION", "action"},
                                    {"TARGET", "", AsTargets},
                                    {"DETAIL", "detail"},
                                    {"REASON", "reason"}});
  const auto print_page = [&](const v1::ListAuditResponse& page) {
    Json rows = Json::array();
    for (const v1::AuditEntry& entry : page.entries()) {
      if (args.Selects(entry)) rows.push_back(ToJson(entry));
    }
    return list.PrintUpTo(args.limit, rows);
  };
  return list.Finish(context.client.ForEachPage(&Admin::ListAudit, {}, print_page),
                     "No such change is on record.");
}

}  // namespace

void AddAudit(Command& program) {
  Command& verb = program.Add("audit", "List what operators have changed, newest first", R"(
The broker keeps the last 4,096 entries. Like changes within a minute share one, of which --json
names the first 16 targets. BY is what the operator's machine said; only an access key proves it.

Examples:
  escrowctl audit --since 12h
  escrowctl audit --action 'txn rollback' --json)");
  AuditArgs& args = verb.Runs(ListAudit);
  verb.Time("--since", args.since_ms, "Only from a time (2030-01-31T09:00:00Z) or an age (15m) on");
  verb.Text("--by", args.by, "Only by operators whose name has this in it, or with this key");
  verb.Text("--action", args.action, "Only actions that begin so, such as 'txn' or 'group seek'");
  verb.Number("--limit", args.limit, "Stop after this many; 0 lists all");
}

}  // namespace escrow::ctl
