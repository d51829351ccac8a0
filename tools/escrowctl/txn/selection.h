// The flags that choose transactions.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/escrowctl/nouns.h"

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

// One id, a file of ids, a filter, or all that are undecided.
struct TxnSelection {
  std::string id;
  std::optional<std::string> file;
  std::string column;
  TxnFilter filter;
  bool all = false;

  void AddTo(Command& verb);
  // Fails unless the flags choose in one of these ways.
  absl::Status Validate() const;

  bool names_ids() const { return !id.empty() || file; }
  // If it `names_ids`. Says on standard error what it made of a file.
  absl::StatusOr<std::vector<std::string>> NamedIds() const;
  // Otherwise. Leaves out those that begin meanwhile, so that it ends on a busy broker.
  absl::Status ForEachMatch(Client& client,
                            const std::function<void(const v1::TransactionInfo&)>& visit) const;
};

// `id` may be a message id.
absl::StatusOr<v1::GetTransactionResponse> FetchTransaction(Client& client, const std::string& id,
                                                            std::uint32_t first_part = 0);

// As `first_part`, for a transaction without its messages.
constexpr std::uint32_t kNoParts = UINT32_MAX;

}  // namespace escrow::ctl
