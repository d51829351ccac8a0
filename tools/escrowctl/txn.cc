// escrowctl txn: see why transactions wait, and settle them.
#include <algorithm>

#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/nouns.h"
#include "tools/escrowctl/operator_name.h"
#include "tools/escrowctl/text.h"
#include "tools/escrowctl/txn_views.h"
#include "tools/escrowctl/views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kTxnNotes = R"(
A transaction's messages are held as halves, which no consumer sees, until it is decided. If its
producer goes silent, the broker checks back with any producer of the same group. XA branches
are listed too, but are decided with 'escrowctl xa'.

States:
  pending       Undecided. The broker waits for the producer, or checks back.
  parked        Still undecided after the last regular check. It can still be decided.
  committed     Its messages were released to consumers.
  rolled_back   Its messages will never be delivered.

Columns:
  GROUP    The producer group, which is asked about the outcome
  AGE      The time since it began
  CHECKS   Check-backs handed to a producer
  WHY      What it is waiting for

Examples:
  escrowctl txn list --state parked
  escrowctl txn show 5f0c2a9e41d7b386-17)";

absl::StatusOr<v1::GetTransactionResponse> FetchTransaction(Context& context,
                                                            const std::string& id) {
  v1::GetTransactionRequest request;
  request.set_id(id);
  return context.client.Call(&Admin::GetTransaction, request);
}

struct TxnListArgs {
  std::string state;
  std::string topic;
  std::string group;
  std::chrono::milliseconds older_than{0};
  std::uint64_t limit = 0;
};

absl::Status ListTransactions(Context& context, const TxnListArgs& args) {
  v1::ListTransactionsRequest request;
  if (args.state == "pending") request.set_state(v1::TRANSACTION_STATE_PENDING);
  if (args.state == "parked") request.set_state(v1::TRANSACTION_STATE_PARKED);
  request.set_topic(args.topic);
  request.set_group(args.group);
  request.set_older_than_ms(args.older_than.count());

  ListPrinter list(context.output, {{"ID", "id"},
                                    {"STATE", "state"},
                                    {"GROUP", "group"},
                                    {"TOPICS", "topics"},
                                    {"AGE", "age_ms", AsDuration},
                                    {"CHECKS", "checks"},
                                    {"WHY", "why"}});
  const std::uint64_t limit = args.limit == 0 ? UINT64_MAX : args.limit;
  std::uint64_t undecided = 0;
  const auto print_page = [&](const v1::ListTransactionsResponse& page) -> absl::StatusOr<bool> {
    undecided = page.undecided();
    Json rows = Json::array();
    for (const v1::TransactionInfo& transaction : page.transactions()) {
      if (list.count() + rows.size() == limit) break;
      rows.emplace_back(ToJson(transaction))["age_ms"] =
          std::max<std::int64_t>(0, page.listed_at_ms() - transaction.prepared_at_ms());
    }
    ESCROW_RETURN_IF_ERROR(list.Print(rows));
    return list.count() < limit;
  };
  const absl::Status listed =
      context.client.ForEachPage(&Admin::ListTransactions, request, print_page);

  if (listed.ok() && !context.output.json() && list.count() == limit && undecided > limit) {
    Remark(absl::StrCat("Stopped at --limit ", limit, "; ", undecided, " are undecided in all."));
  }
  return list.Finish(listed, undecided == 0 ? "No transaction is undecided."
                                            : absl::StrCat("No match among the ", undecided,
                                                           " undecided in all."));
}

void AddTxnList(Command& noun) {
  Command& verb = noun.Add("list", "List the undecided transactions, oldest first", R"(
Examples:
  escrowctl txn list --group orders --older-than 5m
  escrowctl txn list --state parked --json)");
  TxnListArgs& args = verb.Runs(ListTransactions);
  verb.Choice("--state", args.state, {"pending", "parked"}, "Only those in this state");
  verb.Text("--topic", args.topic, "Only those with a message for this topic");
  verb.Text("-g,--group", args.group, "Only those of this producer group");
  verb.Duration("--older-than", args.older_than, "Only those prepared longer ago than this");
  verb.Number("--limit", args.limit, "Stop after this many; 0, the default, lists all");
}

struct TxnIdArgs {
  std::string id;
};

absl::Status ShowTransaction(Context& context, const TxnIdArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const auto found, FetchTransaction(context, args.id));
  const Json result = ToJson(found);
  Report report = TransactionSummary(result);
  DescribeContent(result, report);
  return context.output.Print(result, report);
}

void AddTxnShow(Command& noun) {
  Command& verb = noun.Add("show", "Show a transaction, decided or not, with its history", R"(
Long bodies are cut short; --json gives them whole.

Example:
  escrowctl txn show 5f0c2a9e41d7b386-17)");
  verb.Text("ID", verb.Runs(ShowTransaction).id, "A transaction id or a message id").Required();
}

struct DecideArgs {
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  std::string id;
  std::string reason;
  bool yes = false;
};

absl::Status AskBeforeDeciding(const v1::TransactionInfo& transaction, bool commit) {
  Report background = TransactionSummary(ToJson(transaction));
  background.Line().Line("This decides without asking the producer's database, and is final.");
  if (Confirm(background, commit ? "Commit it, and deliver its messages?"
                                 : "Roll it back, and never deliver its messages?")) {
    return absl::OkStatus();
  }
  return Refused("nothing was decided. Answer y, or pass --yes.");
}

absl::Status DecideTransaction(Context& context, const DecideArgs& args) {
  const bool commit = args.outcome == v1::OUTCOME_COMMIT;
  // Looking it up first also keeps a mistyped id from being barred as "rolled back".
  ESCROW_ASSIGN_OR_RETURN(const auto found, FetchTransaction(context, args.id));
  const v1::TransactionInfo& transaction = found.transaction();
  // The broker refuses a branch, and names the command for it.
  if (!args.yes && !transaction.has_decision() && transaction.branch().empty()) {
    ESCROW_RETURN_IF_ERROR(AskBeforeDeciding(transaction, commit));
  }

  v1::ForceDecisionRequest request;
  request.set_id(transaction.id());
  request.set_outcome(args.outcome);
  request.set_operator_name(OperatorName());
  request.set_reason(args.reason);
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

void AddTxnDecide(Command& noun, const std::string& name, const std::string& summary,
                  v1::Outcome outcome) {
  Command& verb = noun.Add(name, summary, R"(
This bypasses the producer's database, so look there first. The first decision is final: repeating
it succeeds, and the opposite one is refused. Your name and reason go into the history.

Example:
  escrowctl txn )" + name + " 5f0c2a9e41d7b386-17 --reason 'looked order 17 up' --yes");
  DecideArgs& args = verb.Runs(DecideTransaction);
  args.outcome = outcome;
  verb.Text("ID", args.id, "A transaction id or a message id").Required();
  verb.Text("--reason", args.reason, "Why, in at most 256 bytes");
  verb.Switch("-y,--yes", args.yes, "Do not ask first");
}

absl::Status CheckTransaction(Context& context, const TxnIdArgs& args) {
  v1::CheckNowRequest request;
  request.set_id(args.id);
  request.set_operator_name(OperatorName());
  ESCROW_ASSIGN_OR_RETURN(const auto due, context.client.Change(&Admin::CheckNow, request));

  Json result;
  result["id"] = args.id;
  result["checkers"] = due.checkers();
  const std::string next = due.checkers() == 0
                               ? "It waits until a producer of its group connects."
                               : "'escrowctl txn show' will have the producer's answer.";
  return context.output.Print(result, Report().Line("A check of " + args.id + " is due. " + next));
}

void AddTxnCheck(Command& noun) {
  Command& verb = noun.Add("check", "Ask the producer group about a transaction now", R"(
This is the safe way to settle a parked transaction once its producers are healthy again.

Example:
  escrowctl txn check 5f0c2a9e41d7b386-17)");
  verb.Text("ID", verb.Runs(CheckTransaction).id, "An undecided transaction's id").Required();
}

}  // namespace

void AddTxn(Command& program) {
  Command& noun = program.Add("txn", "See why transactions wait, and settle them", kTxnNotes);
  AddTxnList(noun);
  AddTxnShow(noun);
  AddTxnDecide(noun, "commit", "Commit a transaction in its producer's place", v1::OUTCOME_COMMIT);
  AddTxnDecide(noun, "rollback", "Roll a transaction back in its producer's place",
               v1::OUTCOME_ROLLBACK);
  AddTxnCheck(noun);
}

}  // namespace escrow::ctl
