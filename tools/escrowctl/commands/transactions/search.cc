// escrowctl txn find and count.
#include <set>

#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/transactions/selection.h"
#include "tools/escrowctl/commands/transactions/verbs.h"
#include "tools/escrowctl/commands/transactions/waiting_counts.h"
#include "tools/escrowctl/lists/id_file.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/txn_views.h"

namespace escrow::ctl {
namespace {

struct TxnFindArgs {
  std::string text;
  std::uint64_t limit = 100;
};

std::string AsWhyOrDecision(const Json& transaction) {
  const Json& decision = transaction.at("decision");
  return decision.is_null() ? AsText(transaction.at("why")) : "decided " + AsDecision(decision);
}

absl::Status PrintMatches(Client& client, const TxnFindArgs& args, ListPrinter& list) {
  const std::uint64_t limit = args.limit == 0 ? UINT64_MAX : args.limit;
  std::set<std::string> seen;
  // A key may look like an id, so both are tried.
  if (const std::optional<std::string> id = TransactionNamedBy(args.text)) {
    const auto found = FetchTransaction(client, *id, kNoParts);
    if (found.ok()) {
      seen.insert(*id);
      ESCROW_RETURN_IF_ERROR(list.Print(Json::array({ToJson(found->transaction())})));
    } else if (RefusalCode(found.status()) != v1::Error::TRANSACTION_NOT_FOUND) {
      return found.status();
    }
  }
  v1::FindTransactionsRequest request;
  request.set_key(args.text);
  const auto print_page = [&](const v1::FindTransactionsResponse& page) -> absl::StatusOr<bool> {
    Json rows = Json::array();
    for (const v1::TransactionInfo& transaction : page.transactions()) {
      if (seen.insert(transaction.id()).second && seen.size() <= limit) {
        rows.push_back(ToJson(transaction));
      }
    }
    ESCROW_RETURN_IF_ERROR(list.Print(rows));
    return seen.size() <= limit;
  };
  ESCROW_RETURN_IF_ERROR(client.ForEachPage(&Admin::FindTransactions, request, print_page));
  if (seen.size() > limit) PrintNotice("There are older ones. --limit 0 lists them all.");
  if (!seen.empty()) return absl::OkStatus();
  return Refused("no transaction has the id or key '", args.text,
                 "'. A key must match exactly, and decided transactions go with the retention.");
}

absl::Status FindTransactions(Context& context, const TxnFindArgs& args) {
  ListPrinter list(context.output, {{"ID", "id"},
                                    {"STATE", "state"},
                                    {"GROUP", "group"},
                                    {"TOPICS", "topics"},
                                    {"BEGAN", "prepared_at_ms", AsTime},
                                    {"WHY", "", AsWhyOrDecision}});
  return list.Finish(PrintMatches(context.client, args, list), "");
}

struct TxnCountArgs {
  std::string group;
};

absl::Status CountTransactions(Context& context, const TxnCountArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const std::vector<WaitingCount> counts, CountWaiting(context.client));
  Json rows = Json::array();
  for (const WaitingCount& count : counts) {
    if (args.group.empty() || args.group == count.group) rows.push_back(ToJson(count));
  }
  ListPrinter list(context.output, WaitingColumns());
  return list.Finish(list.Print(rows), counts.empty() ? "No transaction is undecided."
                                                      : "None of that group is undecided.");
}

}  // namespace

void AddTxnFind(Command& noun) {
  Command& verb = noun.Add("find", "Find transactions, decided or not, by an id or a key", R"(
Plain sends are found too. The newest comes first, and the exit code is 1 if there is none.

Examples:
  escrowctl txn find order-17
  escrowctl txn find 01F2A4C6E8B0D1000A05F3C2B100000007   # A RocketMQ client's message id.)");
  TxnFindArgs& args = verb.Runs(FindTransactions);
  verb.Text("TEXT", args.text, "A transaction id, a message id or a business key").Required();
  verb.Number("--limit", args.limit, "Stop after this many; 0 lists all");
}

void AddTxnCount(Command& noun) {
  Command& verb = noun.Add("count", "Count the undecided transactions by group and reason", R"(
CHECKER says whether a producer of the group that answers checks is connected.

Examples:
  escrowctl txn count
  escrowctl txn list --group orders --wait-reason no_checker   # Lists one row of it.)");
  verb.Text("-g,--group", verb.Runs(CountTransactions).group, "Only this producer group");
}

}  // namespace escrow::ctl
