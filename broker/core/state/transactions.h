// The undecided transactions, by id, by age and by producer group.
#pragma once

#include <algorithm>
#include <cstdint>
#include <experimental/propagate_const>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "broker/core/base/time.h"
#include "broker/core/state/half.h"

namespace escrow::core {

// The database whose guard must answer for a transaction, if any. Empty if the log does not say
// which.
using GuardId = std::optional<std::string>;

// A group's transactions that have one guard, so that no database waits for another.
struct GuardScope {
  GuardId guard;
  std::size_t undecided = 0;
};

// Exists while it has undecided transactions.
struct ProducerGroup {
  std::string name;
  std::size_t undecided = 0;
  std::map<GuardId, GuardScope> by_guard;
};

// A "roll back" from a producer that cannot be shown to share the sender's database.
struct UnconfirmedRollback {
  // Who said it first.
  std::string by;
};

struct StagedAcks {
  google::protobuf::RepeatedPtrField<records::Acked> by_subscription;
  std::size_t count = 0;
};

struct Transaction {
  TransactionId id;
  // Its first offset on the half topic, so it grows with each transaction.
  std::uint64_t serial = 0;
  absl::InlinedVector<Half, 1> halves;
  // Null if it has none.
  std::experimental::propagate_const<std::unique_ptr<StagedAcks>> acks;
  std::int64_t prepared_at_ms = 0;
  std::uint32_t checks = 0;
  bool parked = false;
  bool damaged = false;
  // Several services may be in its group; see records::Staged.
  bool unverified = false;
  // Its producer may add to it, and when it is due it is rolled back instead of checked.
  bool open = false;
  // It is an XA branch. Once it is not open, it is never due.
  bool coordinated = false;
  // How the last check ended. Shared, because an outage gives them all the same.
  std::shared_ptr<const std::string> detail;
  ClientId sender = ClientId::kNone;
  // Null if it has none.
  std::unique_ptr<const UnconfirmedRollback> rollback;

  // Kept by Transactions.
  const ProducerGroup* group = nullptr;
  const GuardScope* scope = nullptr;

  bool guarded() const { return scope->guard.has_value(); }
  std::size_t operations() const { return halves.size() + (acks ? acks->count : 0); }
  Half& HalfAt(std::uint64_t half_offset) {
    return *std::ranges::lower_bound(halves, half_offset, {}, &Half::half_offset);
  }
};

class Transactions {
 public:
  using BySerial = absl::btree_map<std::uint64_t, std::unique_ptr<const Transaction>>;

  Transaction& Add(std::unique_ptr<Transaction> owned, const std::string& group,
                   const GuardId& guard);
  void Remove(const Transaction& transaction);

  Transaction* Find(TransactionId id);
  const Transaction* Find(TransactionId id) const;
  const ProducerGroup* FindGroup(absl::string_view name) const;

  // Passes over unconfirmed rollbacks that hold nothing up, since those are meant to grow old.
  const Transaction* FindOldestAwaited() const;
  const BySerial& by_serial() const { return by_serial_; }
  const absl::node_hash_map<std::string, ProducerGroup>& groups() const { return groups_; }
  // Its open and guarded ones, for which the end of its stream matters. Branches are not among
  // them.
  std::vector<const Transaction*> WatchedOf(ProducerId producer) const;

  std::size_t total_operations() const { return total_operations_; }

  void AddOperations(Transaction& transaction, const records::Staged& staged);
  // It will not be added to any more.
  void Close(Transaction& transaction);
  // See Subscriptions::ChangeIds().
  void ChangeSubscriptionIds(std::uint64_t salt);

  void SetDetail(Transaction& transaction, const std::string& detail);

 private:
  BySerial by_serial_;
  absl::flat_hash_map<TransactionId, Transaction*> by_id_;
  absl::btree_set<TransactionId> watched_;

  std::size_t total_operations_ = 0;
  absl::node_hash_map<std::string, ProducerGroup> groups_;
  std::shared_ptr<const std::string> last_detail_;
};

}  // namespace escrow::core
