#include "tools/escrowctl/commands/transactions/selection.h"

#include <algorithm>

#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/pipeline.h"
#include "tools/escrowctl/lists/id_file.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

std::vector<std::string> WaitReasonNames() {
  std::vector<std::string> names;
  for (int reason = 1; reason <= v1::WaitReason_MAX; ++reason) {
    names.push_back(AsText(ToJson(static_cast<v1::WaitReason>(reason))));
  }
  return names;
}

// The broker reads up to 100 records for each.
constexpr std::size_t kKeysPerTrip = 100;

// `first` is the reply to `request`. Few keys have more pages.
absl::StatusOr<std::vector<v1::TransactionInfo>> GatherMatches(Client& client,
                                                               v1::FindTransactionsRequest request,
                                                               const v1::Reply& first) {
  if (first.has_error()) return Refused(first.error().message());
  const v1::FindTransactionsResponse& found = first.find_transactions();
  std::vector<v1::TransactionInfo> matches(found.transactions().begin(),
                                           found.transactions().end());
  if (found.next_page_token().empty()) return matches;
  request.set_page_token(found.next_page_token());
  const auto gather = [&](const v1::FindTransactionsResponse& page) -> absl::StatusOr<bool> {
    matches.insert(matches.end(), page.transactions().begin(), page.transactions().end());
    return true;
  };
  ESCROW_RETURN_IF_ERROR(client.ForEachPage(&Admin::FindTransactions, request, gather));
  return matches;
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
  verb.RepeatedText("-k,--key", keys, "The one with this business key; may be repeated");
  list.AddTo(verb);
  filter.AddTo(verb);
  verb.Switch("--all", all, "All that are undecided");
}

absl::Status TxnSelection::Validate() const {
  const bool narrows = (list.file || !keys.empty()) && filter.state.empty() &&
                       filter.wait_reason.empty() && filter.older_than.count() == 0;
  const auto ways = std::ranges::count(std::array{!id.empty(), !keys.empty(), list.file.has_value(),
                                                  !filter.empty() && !narrows, all},
                                       true);
  if (ways == 1) return absl::OkStatus();
  return BadUsage(ways == 0
                      ? "ID is required, or else --key, --file, filters such as --group, or --all."
                      : "give only one of an ID, --key, --file, filters and --all. Keys may have "
                        "--group and --topic.");
}

absl::StatusOr<ListFile> TxnSelection::Names() const {
  if (!id.empty()) return ListFile(IdFile{.ids = {id}});
  if (!keys.empty()) {
    KeyFile named;
    for (const std::string& key : keys) ESCROW_RETURN_IF_ERROR(named.Add(key));
    return ListFile(std::move(named));
  }
  ESCROW_ASSIGN_OR_RETURN(ListFile named, list.Read());
  if (filter.empty() || std::holds_alternative<KeyFile>(named)) return named;
  return BadUsage("the file has ids, and --group and --topic narrow only keys. Leave them out.");
}

absl::Status TxnSelection::ForEachKey(Client& client, const KeyFile& named,
                                      const KeyVisitor& visit) const {
  const auto is_elsewhere = [&](const v1::TransactionInfo& match) {
    return (!filter.group.empty() && match.group() != filter.group) ||
           (!filter.topic.empty() && std::ranges::count(match.topics(), filter.topic) == 0);
  };
  const Progress progress;
  for (std::size_t at = 0; at < named.keys.size();) {
    Progress::ShowBar("Looking up", at, named.keys.size());
    std::vector<v1::Command> commands(std::min(kKeysPerTrip, named.keys.size() - at));
    for (std::size_t i = 0; i < commands.size(); ++i) {
      commands[i].mutable_find_transactions()->set_key(named.keys[at + i]);
    }
    ESCROW_ASSIGN_OR_RETURN(const auto replies, CallAll(client, commands));
    Progress::Show("");
    for (std::size_t i = 0; i < commands.size(); ++i, ++at) {
      ESCROW_ASSIGN_OR_RETURN(auto matches,
                              GatherMatches(client, commands[i].find_transactions(), replies[i]));
      std::erase_if(matches, is_elsewhere);
      if (!matches.empty() && at < named.maybe_headings) {
        ESCROW_RETURN_IF_ERROR(list.CheckMatchedHeading(named.keys[at]));
      }
      const bool is_heading = matches.empty() && at < named.maybe_headings;
      is_heading ? NoteHeading(named.keys[at]) : visit(named.keys[at], matches);
    }
  }
  return absl::OkStatus();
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
