// escrowctl txn: see why transactions wait, and settle them.
#include <algorithm>

#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/commands/transactions/selection.h"
#include "tools/escrowctl/commands/transactions/verbs.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/txn_views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kTxnNotes = R"(
A transaction's messages are held as halves, which no consumer sees, until it is decided. If its
producer goes silent, the broker checks back with any producer of the same group. XA branches
are listed too, but are decided with 'escrowctl xa'.

States:
  pending       Undecided. The broker waits for the producer, or checks back.
  parked        Still undecided after the last regular check. It can still be decided.
  committed     Its messages were released to consumers, except those meant for a rollback.
  rolled_back   Its messages will never be delivered, except those meant for a rollback.

Columns:
  GROUP    The producer group, which is asked about the outcome
  AGE      The time since it began
  CHECKS   Check-backs handed to a producer
  WHY      What it is waiting for

Examples:
  escrowctl txn count
  escrowctl txn list --state parked
  escrowctl txn find order-17
  escrowctl txn show 5f0c2a9e41d7b386-17
  escrowctl topic read RMQ_SYS_TRANS_HALF_TOPIC      # Every half.
  escrowctl topic tail RMQ_SYS_TRANS_OP_HALF_TOPIC   # Checks and decisions, as they happen.)";

struct TxnListArgs {
  TxnFilter filter;
  std::uint64_t limit = 0;
};

absl::Status ListTransactions(Context& context, const TxnListArgs& args) {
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
  const absl::Status listed = args.filter.ForEachPage(context.client, print_page);

  if (listed.ok() && !context.output.json() && list.count() == limit && undecided > limit) {
    PrintNotice(
        absl::StrCat("Stopped at --limit ", limit, "; ", undecided, " are undecided in all."));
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
  args.filter.AddTo(verb);
  verb.Number("--limit", args.limit, "Stop after this many; 0, the default, lists all");
}

struct TxnIdArgs {
  std::string id;
};

absl::Status ShowTransaction(Context& context, const TxnIdArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const auto found, FetchTransaction(context.client, args.id));
  const Json result = ToJson(found);
  Report report = TransactionSummary(result);
  DescribeContent(result, report);
  return context.output.Print(result, report);
}

void AddTxnShow(Command& noun) {
  Command& verb = noun.Add("show", "Show a transaction, decided or not, with its history", R"(
Long bodies are cut short; --json gives the first MiB whole, and 'escrowctl txn export' all.

Example:
  escrowctl txn show 5f0c2a9e41d7b386-17)");
  verb.Text("ID", verb.Runs(ShowTransaction).id, "A transaction id or a message id").Required();
}

}  // namespace

void AddTxn(Command& program) {
  Command& noun = program.Add("txn", "See why transactions wait, and settle them", kTxnNotes);
  AddTxnList(noun);
  AddTxnShow(noun);
  AddTxnSettling(noun);
  AddTxnFind(noun);
  AddTxnCount(noun);
  AddTxnConflicts(noun);
  AddTxnResend(noun);
  AddTxnDismiss(noun);
  AddTxnExport(noun);
}

}  // namespace escrow::ctl
