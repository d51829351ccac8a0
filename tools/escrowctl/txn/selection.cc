#include "tools/escrowctl/txn/selection.h"

#include <algorithm>

#include "common/units.h"
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/input.h"
#include "tools/escrowctl/text.h"
#include "tools/escrowctl/txn/id_file.h"
#include "tools/escrowctl/views.h"

namespace escrow::ctl {
namespace {

std::vector<std::string> WaitReasonNames() {
  std::vector<std::string> names;
  for (int reason = 1; reason <= v1::WaitReason_MAX; ++reason) {
    names.push_back(AsText(ToJson(static_cast<v1::WaitReason>(reason))));
  }
  return names;
}

}  // namespace

void TxnFilter::AddTo(Command& verb) {
  verb.Choice("--state", state, {"pending", "parked"}, "Only those in this state");
  verb.Text("--topic", topic, "Only those with a message for this topic");
  verb.Text("-g,--group", group, "Only those of this producer group");
  verb.Duration("--older-than", older_than, "Only those prepared longer ago than this");
  verb.Choice("--wait-reason", wait_reason, WaitReasonNames(),
              "Only those that wait for this reason");
}

bool TxnFilter::empty() const {
  return state.empty() && topic.empty() && group.empty() && wait_reason.empty() &&
         older_than.count() == 0;
}

absl::Status TxnFilter::ForEachPage(Client& client, const PageVisitor& visit) const {
  v1::ListTransactionsRequest request;
  if (state == "pending") request.set_state(v1::TRANSACTION_STATE_PENDING);
  if (state == "parked") request.set_state(v1::TRANSACTION_STATE_PARKED);
  request.set_topic(topic);
  request.set_group(group);
  request.set_older_than_ms(older_than.count());
  if (wait_reason.empty())
    return client.ForEachPage(&Admin::ListTransactions, request, std::cref(visit));

  const auto differs = [&](const v1::TransactionInfo& transaction) {
    return ToJson(transaction.wait_reason()) != wait_reason;
  };
  return client.ForEachPage(&Admin::ListTransactions, request,
                            [&](v1::ListTransactionsResponse page) {
                              auto& all = *page.mutable_transactions();
                              all.erase(std::remove_if(all.begin(), all.end(), differs), all.end());
                              return visit(page);
                            });
}

void TxnSelection::AddTo(Command& verb) {
  verb.Text("ID", id, "A transaction id or a message id");
  const Flag by_file =
      verb.Bytes("-f,--file", file, "Those in a list or a CSV file; - is standard input")
          .Named("PATH");
  verb.Text("--column", column, "The file's column of ids, if it has several")
      .Named("HEADER or N")
      .Needs(by_file);
  filter.AddTo(verb);
  verb.Switch("--all", all, "All that are undecided");
}

absl::Status TxnSelection::Validate() const {
  const auto ways =
      std::ranges::count(std::array{!id.empty(), file.has_value(), !filter.empty(), all}, true);
  if (ways == 1) return absl::OkStatus();
  return BadUsage(ways == 0 ? "ID is required, or else --file, filters such as --group, or --all."
                            : "give only one of an ID, --file, filters and --all.");
}

absl::StatusOr<std::vector<std::string>> TxnSelection::NamedIds() const {
  if (!file) return std::vector{id};
  ESCROW_ASSIGN_OR_RETURN(std::string bytes,
                          ReadInput(*file, 256 * kMiB, "for a file of ids. Split it."));
  absl::StatusOr<IdFile> read = ParseIdFile(std::move(bytes), column);
  if (!read.ok()) return Prefixed(read.status(), NameOfInput(*file));
  const std::string under =
      read->header.empty() ? "" : " under '" + Shortened(read->header, 40) + "'";
  Remark(absl::StrCat("Read ", Counted(read->ids.size(), "id"), under, " from ", NameOfInput(*file),
                      ", passing over ", Counted(read->heading_rows, "heading"), " and ",
                      Counted(read->duplicates, "duplicate"), "."));
  return std::move(read->ids);
}

absl::Status TxnSelection::ForEachMatch(
    Client& client, const std::function<void(const v1::TransactionInfo&)>& visit) const {
  std::optional<std::int64_t> began_at_ms;
  return filter.ForEachPage(client, [&](const v1::ListTransactionsResponse& page) {
    const bool first_page = !began_at_ms;
    if (first_page) began_at_ms = page.listed_at_ms();
    for (const v1::TransactionInfo& transaction : page.transactions()) {
      if (!first_page && transaction.prepared_at_ms() > *began_at_ms) return false;
      visit(transaction);
    }
    return true;
  });
}

absl::StatusOr<v1::GetTransactionResponse> FetchTransaction(Client& client, const std::string& id,
                                                            std::uint32_t first_part) {
  v1::GetTransactionRequest request;
  request.set_id(id);
  request.set_first_part(first_part);
  auto found = client.Call(&Admin::GetTransaction, request);
  if (RefusalCode(found.status()) == v1::Error::TRANSACTION_NOT_FOUND && !TransactionNamedBy(id)) {
    return Refused(found.status().message(),
                   ". 'escrowctl txn find' takes a business key or a RocketMQ message id.");
  }
  return found;
}

}  // namespace escrow::ctl
