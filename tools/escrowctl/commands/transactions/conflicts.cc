// escrowctl txn conflicts, resend and dismiss: finding wrong decisions, and dealing with them.
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/transactions/selection.h"
#include "tools/escrowctl/commands/transactions/verbs.h"
#include "tools/escrowctl/lists/id_file.h"
#include "tools/escrowctl/render/formats.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/txn_views.h"

namespace escrow::ctl {
namespace {

struct TxnConflictsArgs {
  std::uint64_t limit = 100;
};

Json ConflictRow(const v1::ListConflictsResponse::Conflict& conflict) {
  return {{"id", conflict.transaction().id()},
          {"attempt", ToJson(conflict.attempt())},
          {"transaction", ToJson(conflict.transaction())},
          {"resent_as", conflict.resent_as().empty() ? Json() : Json(conflict.resent_as())},
          {"dismissal", conflict.has_dismissal() ? ToJson(conflict.dismissal()) : Json()}};
}

std::string AsAttemptTime(const Json& attempt) { return AsTime(attempt.at("at_ms")); }

std::string AsAttemptAuthor(const Json& attempt) {
  return AsText(attempt.at("decider")) + " " + AsText(attempt.at("by"));
}

std::string AsDismisser(const Json& dismissal) { return AsText(dismissal.at("by")); }

std::string AsStandingDecision(const Json& transaction) {
  const Json& decision = transaction.at("decision");
  return decision.is_null() ? "" : AsText(transaction.at("state")) + " " + AsDecision(decision);
}

absl::Status ListConflicts(Context& context, const TxnConflictsArgs& args) {
  ListPrinter list(context.output, {{"ID", "id"},
                                    {"REFUSED AT", "attempt", AsAttemptTime},
                                    {"TRIED BY", "attempt", AsAttemptAuthor},
                                    {"RESENT AS", "resent_as"},
                                    {"DISMISSED BY", "dismissal", AsDismisser},
                                    {"WHAT STANDS", "transaction", AsStandingDecision}});
  const auto print_page = [&](const v1::ListConflictsResponse& page) {
    Json rows = Json::array();
    for (const auto& conflict : page.conflicts()) rows.push_back(ConflictRow(conflict));
    return list.PrintUpTo(args.limit, rows);
  };
  return list.Finish(context.client.ForEachPage(&Admin::ListConflicts, {}, print_page),
                     "There are no conflicts.");
}

struct RemedyArgs {
  std::string id;
  std::string reason;
  bool yes = false;
};

absl::Status AskBeforeResending(const v1::GetTransactionResponse& found) {
  // The broker refuses it, and says who committed it.
  if (found.transaction().state() == v1::TRANSACTION_STATE_COMMITTED) return absl::OkStatus();
  Report background = TransactionSummary(ToJson(found));
  background.Line().Line("Warning: this bypasses the guard. Make sure that the work did happen.");
  return AskFirst(background, "Send its messages in spite of the rollback?");
}

absl::Status ResendTransaction(Context& context, const RemedyArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const auto found, FetchTransaction(context.client, args.id, kNoParts));
  const std::string& id = found.transaction().id();
  if (found.transaction().wait_reason() != v1::WAIT_REASON_UNSPECIFIED) {
    return Refused("transaction ", id, " is undecided; check or commit it instead.");
  }
  if (!args.yes) ESCROW_RETURN_IF_ERROR(AskBeforeResending(found));

  auto request = AuditedRequest<v1::ResendRequest>(args.reason);
  request.set_id(id);
  ESCROW_ASSIGN_OR_RETURN(const auto reply, context.client.Change(&Admin::Resend, request));
  const Json result = {{"id", id},
                       {"resent_as", reply.sent().id()},
                       {"repeated", reply.repeated()},
                       {"placements", ToJson(reply.sent().placements())}};
  return context.output.Print(
      result, Report().Line(absl::StrCat(
                  id, reply.repeated() ? " was already" : " is", " resent as ", reply.sent().id(),
                  ": ", Shortened(AsPlacements(result.at("placements")), 200), ".")));
}

absl::Status DismissConflict(Context& context, const RemedyArgs& args) {
  const std::string id = TransactionNamedBy(args.id).value_or(args.id);
  if (!args.yes) {
    ESCROW_RETURN_IF_ERROR(
        AskFirst(Report().Line("Its decision stands, and 'escrowctl status' stops reporting it."),
                 "Dismiss the conflict of " + id + "?"));
  }
  auto request = AuditedRequest<v1::DismissConflictRequest>(args.reason);
  request.set_id(id);
  ESCROW_ASSIGN_OR_RETURN(const auto reply,
                          context.client.Change(&Admin::DismissConflict, request));
  return context.output.Print(
      {{"id", id}, {"repeated", reply.repeated()}},
      Report().Line(absl::StrCat("The conflict of ", id, reply.repeated() ? " was already" : " is",
                                 " dismissed.")));
}

void DeclareRemedy(Command& verb, absl::Status (*run)(Context&, const RemedyArgs&)) {
  RemedyArgs& args = verb.Runs(run);
  verb.Text("ID", args.id, "A transaction id or a message id").Required();
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

}  // namespace

void AddTxnConflicts(Command& noun) {
  Command& verb = noun.Add("conflicts", "List decisions that came after the opposite one", R"(
Each means that a producer's database and the broker may disagree. If the work did happen and its
transaction stands as rolled back, 'escrowctl txn resend' sends the messages. Once you have dealt
with one in another way, run 'escrowctl txn dismiss'. The newest is first.

Example:
  escrowctl txn conflicts --limit 0 --json)");
  verb.Number("--limit", verb.Runs(ListConflicts).limit, "Stop after this many; 0 lists all");
}

void AddTxnResend(Command& noun) {
  Command& verb = noun.Add("resend", "Send the messages of a wrongly rolled-back transaction", R"(
The rollback stands: the messages go out as a new send, all or none, with new message ids.
Repeating it sends nothing more. It takes up to 1,024 messages of 8 MiB together.

Example:
  escrowctl txn resend 5f0c2a9e41d7b386-17 --reason 'order 17 is paid')");
  DeclareRemedy(verb, ResendTransaction);
}

void AddTxnDismiss(Command& noun) {
  Command& verb = noun.Add("dismiss", "Mark a transaction's conflict as dealt with", R"(
It changes no decision and sends nothing. The conflict stays in 'escrowctl txn conflicts', with your
name, and no longer needs attention. A later conflict of the same transaction counts anew.

Example:
  escrowctl txn dismiss 5f0c2a9e41d7b386-17 --reason 'order 17 is refunded')");
  DeclareRemedy(verb, DismissConflict);
}

}  // namespace escrow::ctl
