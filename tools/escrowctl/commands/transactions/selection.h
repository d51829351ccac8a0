// The flags that choose transactions.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/escrowctl/commands/list_flags.h"
#include "tools/escrowctl/commands/nouns.h"

namespace escrow::ctl {

// Chooses among the undecided transactions.
struct TxnFilter {
  std::string state;
  std::string topic;
  std::string group;
  std::string wait_reason;
  std::chrono::milliseconds older_than{0};

  void AddTo(Command& verb);
  bool empty() const;

  // Hands over those that match, oldest first, while `visit` gives true.
  using PageVisitor = std::function<absl::StatusOr<bool>(const v1::ListTransactionsResponse&)>;
  absl::Status ForEachPage(Client& client, const PageVisitor& visit) const;
};

// One id, business keys, a file of either, a filter, or all that are undecided.
struct TxnSelection {
  std::string id;
  std::vector<std::string> keys;
  ListFlags list;
  TxnFilter filter;
  bool all = false;

  void AddTo(Command& verb);
  // Fails unless the flags choose in one of these ways. A group and a topic may narrow keys.
  absl::Status Validate() const;

  bool is_named() const { return !id.empty() || !keys.empty() || list.file; }
  // If it `is_named`.
  absl::StatusOr<ListFile> Names() const;

  // Hands over each key with its transactions, decided or not, newest first. Passes over headings.
  using KeyVisitor =
      std::function<void(const std::string&, const std::vector<v1::TransactionInfo>&)>;
  absl::Status ForEachKey(Client& client, const KeyFile& named, const KeyVisitor& visit) const;

  // Unless it `is_named`. Leaves out those that begin meanwhile, so that it ends on a busy broker.
  absl::Status ForEachMatch(Client& client,
                            const std::function<void(const v1::TransactionInfo&)>& visit) const;
};

// `id` may be a message id.
absl::StatusOr<v1::GetTransactionResponse> FetchTransaction(Client& client, const std::string& id,
                                                            std::uint32_t first_part = 0);

// As `first_part`, for a transaction without its messages.
constexpr std::uint32_t kNoParts = UINT32_MAX;

}  // namespace escrow::ctl
