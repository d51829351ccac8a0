// escrowctl status, pause and resume: the broker as a whole.
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/nouns.h"
#include "tools/escrowctl/operator_name.h"
#include "tools/escrowctl/views.h"

namespace escrow::ctl {
namespace {

std::string AsRunning(const Json& paused) { return paused.get<bool>() ? "paused" : "running"; }

std::string AsSends(const Json& status) {
  const Json& refusal = status.at("refusal");
  return refusal.is_null() ? "taken" : "refused: " + AsText(refusal.at("message"));
}

Columns PauseFields(const v1::Pause& pause) {
  Columns fields = {{"Check-backs", "checks", AsRunning}, {"Delivery", "delivery", AsRunning}};
  if (pause.checks() || pause.delivery()) {
    fields.insert(fields.end(), {{"Paused by", "by"}, {"Reason", "reason"}});
  }
  return fields;
}

struct StatusArgs {};

absl::Status ShowStatus(Context& context, const StatusArgs& /*args*/) {
  ESCROW_ASSIGN_OR_RETURN(const auto status,
                          context.client.Call(&Admin::GetStatus, v1::GetStatusRequest()));
  const Json result = ToJson(status);
  Json flat = result;
  flat.update(result.at("storage"));
  flat.update(result.at("pause"));
  Columns fields = PauseFields(status.pause());
  fields.insert(fields.begin(), {{"Version", "version"},
                                 {"Topics", "topics"},
                                 {"Undecided", "undecided"},
                                 {"Log", "log_bytes", AsSize},
                                 {"Retention", "retention_ms", AsDuration},
                                 {"Retention size", "retention_bytes", AsSize},
                                 {"Held back by", "held_by"},
                                 {"Free disk", "free_bytes", AsSize},
                                 {"Disk reserve", "reserve_bytes", AsSize},
                                 {"New sends", "", AsSends}});
  ESCROW_RETURN_IF_ERROR(context.output.Print(result, Report().Fields(flat, fields)));
  if (status.has_refusal()) return Refused("the broker refuses new sends.");
  if (result.at("healthy").get<bool>()) return absl::OkStatus();
  return Refused("the broker is paused; 'escrowctl resume' ends that.");
}

struct PauseArgs {
  bool paused = false;
  bool checks = false;
  bool delivery = false;
  std::string reason;
};

absl::Status SetPause(Context& context, const PauseArgs& args) {
  v1::SetPauseRequest request;
  if (args.checks || !args.delivery) request.set_checks(args.paused);
  if (args.delivery || !args.checks) request.set_delivery(args.paused);
  request.set_operator_name(OperatorName());
  request.set_reason(args.reason);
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
}

}  // namespace

void AddStatus(Command& program) {
  program
      .Add("status", "Show the broker's storage, and whether it is healthy", R"(
The exit code is 1 while new sends are refused or something is paused.

Example:
  escrowctl status --json)")
      .Runs(ShowStatus);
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
