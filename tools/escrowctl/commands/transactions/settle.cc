// escrowctl txn commit, rollback and check.
#include "absl/strings/str_replace.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/transactions/bulk.h"
#include "tools/escrowctl/commands/transactions/verbs.h"
#include "tools/escrowctl/lists/id_file.h"
#include "tools/escrowctl/render/formats.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/txn_views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kDecideNotes = R"(
This bypasses the guard: no producer's database is asked, so look there first. The first decision is
final: repeating it succeeds, and the opposite one is refused.
)";

constexpr const char* kCheckNotes = R"(
This is the safe way to settle parked transactions once their producers are healthy again.
)";

constexpr const char* kSettleNotes = R"(
Given filters, keys or a file, it counts the transactions and asks first. One that fails does not
stop the others. After Ctrl-C or a lost connection it says how far it came, and is safe to repeat.
A file has ids, business keys such as order numbers, or the JSON of another escrowctl command.
--group and --topic narrow what a key matches.

Examples:
  escrowctl txn VERB 5f0c2a9e41d7b386-17 --reason 'looked order 17 up'
  escrowctl txn VERB --group orders --state parked --dry-run
  escrowctl txn VERB --key 1007 --key 1008 --group orders
  escrowctl txn VERB --file orders.csv --reason 'incident 42' --yes)";

absl::Status AskBeforeDeciding(const v1::TransactionInfo& transaction, bool commit) {
  Report background = TransactionSummary(ToJson(transaction));
  if (Confirm(background.Line().Line(kGuardWarning),
              commit ? "Commit it, and deliver its messages, except those meant for a rollback?"
                     : "Roll it back, and drop its messages, except those meant for a rollback?")) {
    return absl::OkStatus();
  }
  return Refused("nothing was decided. Answer y, or pass --yes.");
}

absl::Status DecideOne(Context& context, const SettleArgs& args) {
  const bool commit = args.commits();
  // Looking it up first also keeps a mistyped id from being barred as "rolled back".
  ESCROW_ASSIGN_OR_RETURN(const auto found,
                          FetchTransaction(context.client, args.selection.id, kNoParts));
  const v1::TransactionInfo& transaction = found.transaction();
  // The broker refuses a branch, and names the command for it.
  if (!transaction.has_decision() && transaction.branch().empty()) {
    if (!args.yes) ESCROW_RETURN_IF_ERROR(AskBeforeDeciding(transaction, commit));
    if (args.yes) PrintNotice(kGuardWarning);
  }

  auto request = AuditedRequest<v1::ForceDecisionRequest>(args.reason);
  request.set_id(transaction.id());
  request.set_outcome(args.outcome);
  ESCROW_ASSIGN_OR_RETURN(const auto decided,
                          context.client.Change(&Admin::ForceDecision, request));

  Json result;
  result["id"] = transaction.id();
  result["state"] =
      ToJson(commit ? v1::TRANSACTION_STATE_COMMITTED : v1::TRANSACTION_STATE_ROLLED_BACK);
  result["repeated"] = decided.repeated();
  result["placements"] = ToJson(decided.placements());
  const std::string released = Shortened(AsPlacements(result["placements"]), 200);
  return context.output.Print(
      result,
      Report().Line(absl::StrCat(transaction.id(), decided.repeated() ? " was already" : " is",
                                 commit ? " committed" : " rolled back",
                                 released.empty() ? "" : ": " + released, ".")));
}

const char* WhatFollows(const v1::CheckNowResponse& due) {
  if (due.paused()) return "It waits until check-backs are resumed.";
  if (due.checkers() == 0) return "It waits until a producer of its group connects.";
  return "'escrowctl txn show' will have the producer's answer.";
}

absl::Status CheckOne(Context& context, const SettleArgs& args) {
  const std::string id = TransactionNamedBy(args.selection.id).value_or(args.selection.id);
  ESCROW_RETURN_IF_ERROR(AskAtTerminal(args.yes, "Ask the producers about " + id + " now?"));
  auto request = AuditedRequest<v1::CheckNowRequest>(args.reason);
  request.set_id(id);
  ESCROW_ASSIGN_OR_RETURN(const auto due, context.client.Change(&Admin::CheckNow, request));

  return context.output.Print({{"id", id}, {"checkers", due.checkers()}, {"paused", due.paused()}},
                              Report().Line("A check of " + id + " is due. " + WhatFollows(due)));
}

absl::Status Settle(Context& context, const SettleArgs& args) {
  ESCROW_RETURN_IF_ERROR(args.selection.Validate());
  if (args.selection.id.empty() || args.dry_run) return SettleMany(context, args);
  return args.checks() ? CheckOne(context, args) : DecideOne(context, args);
}

void AddSettlingVerb(Command& noun, const std::string& name, const std::string& summary,
                     v1::Outcome outcome) {
  const char* const notes = outcome == v1::OUTCOME_UNSPECIFIED ? kCheckNotes : kDecideNotes;
  Command& verb =
      noun.Add(name, summary, notes + absl::StrReplaceAll(kSettleNotes, {{"VERB", name}}));
  SettleArgs& args = verb.Runs(Settle);
  args.outcome = outcome;
  args.selection.AddTo(verb);
  verb.Switch("--dry-run", args.dry_run, "Only say what it would do");
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

}  // namespace

void AddTxnSettling(Command& noun) {
  AddSettlingVerb(noun, "commit", "Commit transactions in their producer's place",
                  v1::OUTCOME_COMMIT);
  AddSettlingVerb(noun, "rollback", "Roll transactions back in their producer's place",
                  v1::OUTCOME_ROLLBACK);
  AddSettlingVerb(noun, "check", "Ask the producer group about transactions now",
                  v1::OUTCOME_UNSPECIFIED);
}

}  // namespace escrow::ctl
