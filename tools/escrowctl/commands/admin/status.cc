// escrowctl status, pause and resume: the broker as a whole.
#include "absl/strings/str_join.h"
#include "tools/escrowctl/commands/admin/overview.h"
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

std::string AsRunning(const Json& paused) { return paused.get<bool>() ? "paused" : "running"; }

std::string AsSends(const Json& status) {
  const Json& refusal = status.at("refusal");
  return refusal.is_null() ? "taken" : "refused: " + AsText(refusal.at("message"));
}

std::string AsBranches(const Json& status) {
  if (status.at("branches") == 0) return "0";
  return absl::StrCat(AsText(status.at("branches")), ": ", AsText(status.at("branches_in_doubt")),
                      " in doubt, ", AsText(status.at("branches_heuristic")), " heuristic, ",
                      AsText(status.at("branches_contested")), " contested");
}

Columns PauseFields(const v1::Pause& pause) {
  Columns fields = {{"Check-backs", "checks", AsRunning}, {"Delivery", "delivery", AsRunning}};
  if (pause.checks() || pause.delivery()) {
    fields.insert(fields.end(), {{"Paused by", "by"}, {"Reason", "reason"}});
  }
  return fields;
}

struct StatusArgs {
  std::chrono::milliseconds max_pending_age{0};
  std::optional<std::uint64_t> max_undecided;
  std::optional<std::uint64_t> max_parked;
  std::optional<std::uint64_t> max_lag;
  std::optional<std::uint64_t> max_dead_letters;
};

// A sentence for each.
std::vector<std::string> ExceededLimits(const Json& status, const StatusArgs& args) {
  std::vector<std::string> exceeded;
  const auto check = [&](const char* flag, std::optional<std::uint64_t> limit, const char* key,
                         const char* what, std::string (*format)(const Json&)) {
    const Json& value = status.at(key);
    if (!limit || value.is_null() || value.get<std::uint64_t>() <= *limit) return;
    exceeded.push_back(
        absl::StrCat(what, " is ", format(value), ", over ", flag, " ", format(*limit)));
  };
  if (args.max_pending_age.count() > 0) {
    check("--max-pending-age", args.max_pending_age.count(), "oldest_age_ms",
          "the age of the oldest undecided transaction", AsDuration);
  }
  check("--max-undecided", args.max_undecided, "undecided", "the undecided count", AsText);
  check("--max-parked", args.max_parked, "parked", "the parked count", AsText);
  check("--max-lag", args.max_lag, "largest_lag", "the largest lag", AsText);
  check("--max-dead-letters", args.max_dead_letters, "dead_letters", "the dead-letter count",
        AsText);
  return exceeded;
}

absl::Status ShowStatus(Context& context, const StatusArgs& args) {
  constexpr std::size_t kRowsOnOneScreen = 5;
  ESCROW_ASSIGN_OR_RETURN(const Overview overview, FetchOverview(context.client));
  const v1::GetStatusResponse& status = overview.status;
  Json result = ToJson(overview);
  const std::vector<std::string> exceeded = ExceededLimits(result, args);
  result["exceeded"] = exceeded;
  if (!exceeded.empty()) result["healthy"] = false;

  Json flat = result;
  flat.update(result.at("storage"));
  flat.update(result.at("pause"));
  Columns fields = PauseFields(status.pause());
  fields.insert(fields.begin(), {{"Version", "version"},
                                 {"Topics", "topics"},
                                 {"Undecided", "undecided"},
                                 {"XA branches", "", AsBranches},
                                 {"Log", "log_bytes", AsSize},
                                 {"Retention", "retention_ms", AsDuration},
                                 {"Retention size", "retention_bytes", AsSize},
                                 {"Held back by", "held_by"},
                                 {"Free disk", "free_bytes", AsSize},
                                 {"Disk reserve", "reserve_bytes", AsSize},
                                 {"New sends", "", AsSends}});
  Report report;
  DescribeOverview(result, kRowsOnOneScreen, report.Fields(flat, fields));
  ESCROW_RETURN_IF_ERROR(context.output.Print(result, report));

  if (status.has_refusal()) return Refused("the broker refuses new sends.");
  if (!exceeded.empty()) return Refused(absl::StrJoin(exceeded, "; "), ".");
  if (result.at("healthy").get<bool>()) return absl::OkStatus();
  return Refused("the broker is paused; 'escrowctl resume' ends that.");
}

struct PauseArgs {
  bool paused = false;
  bool checks = false;
  bool delivery = false;
  std::string reason;
  bool yes = false;

  const char* subject() const {
    if (checks == delivery) return "all check-backs and deliveries";
    return checks ? "all check-backs" : "all deliveries";
  }
};

absl::Status SetPause(Context& context, const PauseArgs& args) {
  ESCROW_RETURN_IF_ERROR(AskAtTerminal(
      args.yes, absl::StrCat(args.paused ? "Pause " : "Resume ", args.subject(), "?")));
  auto request = AuditedRequest<v1::SetPauseRequest>(args.reason);
  if (args.checks || !args.delivery) request.set_checks(args.paused);
  if (args.delivery || !args.checks) request.set_delivery(args.paused);
  ESCROW_ASSIGN_OR_RETURN(const auto reply, context.client.Change(&Admin::SetPause, request));
  const Json result = ToJson(reply.pause());
  return context.output.Print(result, Report().Fields(result, PauseFields(reply.pause())));
}

void AddPauseFlags(Command& verb, bool paused) {
  PauseArgs& args = verb.Runs(SetPause);
  args.paused = paused;
  verb.Switch("--checks", args.checks, "Only check-backs");
  verb.Switch("--delivery", args.delivery, "Only delivery to consumer groups");
  verb.Text("--reason", args.reason, "Why; shown by 'escrowctl status'");
  AddYesFlag(verb, args.yes);
}

}  // namespace

void AddStatus(Command& program) {
  Command& verb =
      program.Add("status", "Show what is stuck and why, with an exit code for monitoring", R"(
The exit code is 1 while new sends are refused, the broker is paused, or a --max flag is exceeded.
It is 3 if the broker does not answer.

Examples:
  escrowctl status
  escrowctl status --max-pending-age 5m --max-parked 0 --json)");
  StatusArgs& args = verb.Runs(ShowStatus);
  verb.Duration("--max-pending-age", args.max_pending_age,
                "Fail if an undecided transaction is older", std::chrono::milliseconds(1));
  verb.OptionalNumber("--max-undecided", args.max_undecided, "Fail if more are undecided");
  verb.OptionalNumber("--max-parked", args.max_parked, "Fail if more are parked");
  verb.OptionalNumber("--max-lag", args.max_lag, "Fail if a group lags by more on any topic");
  verb.OptionalNumber("--max-dead-letters", args.max_dead_letters, "Fail if there are more in all");
}

void AddPause(Command& program) {
  AddPauseFlags(program.Add("pause", "Halt check-backs and delivery", R"(
Sends, decisions and acks go on. The pause lasts across restarts.

Example:
  escrowctl pause --checks --reason 'the orders database is being restored')"),
                /*paused=*/true);
  AddPauseFlags(program.Add("resume", "Let check-backs and delivery go on", R"(
A broker starts paused on a backup or on a repaired log. Resuming delivery there voids
the receipts that consumers still hold.

Example:
  escrowctl resume --checks)"),
                /*paused=*/false);
}

}  // namespace escrow::ctl
