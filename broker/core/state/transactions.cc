#include "broker/core/state/transactions.h"

#include <glog/logging.h>

namespace escrow::core {

Transaction& Transactions::Add(std::unique_ptr<Transaction> owned, const std::string& group,
                               const GuardId& guard) {
  Transaction& added = *owned;
  CHECK(by_id_.emplace(added.id, &added).second) << added.id.ToString() << " began twice";
  by_serial_.emplace_hint(by_serial_.end(), added.serial, std::move(owned));
  if (guard || (added.open && !added.coordinated)) watched_.insert(added.id);

  ProducerGroup& own_group = groups_[group];
  if (own_group.undecided++ == 0) own_group.name = group;
  GuardScope& scope = own_group.by_guard[guard];
  if (scope.undecided++ == 0) scope.guard = guard;
  added.group = &own_group;
  added.scope = &scope;
  return added;
}

void Transactions::Remove(const Transaction& transaction) {
  if (transaction.guarded() || transaction.open) watched_.erase(transaction.id);
  const auto group = groups_.find(transaction.group->name);
  const auto scope = group->second.by_guard.find(transaction.scope->guard);
  if (--scope->second.undecided == 0) group->second.by_guard.erase(scope);
  if (--group->second.undecided == 0) groups_.erase(group);
  by_id_.erase(transaction.id);
  total_operations_ -= transaction.operations();
  by_serial_.erase(std::uint64_t{transaction.serial});
}

void Transactions::AddOperations(Transaction& transaction, const records::Staged& staged) {
  total_operations_ -= transaction.operations();
  for (const records::Entry& half : staged.halves()) transaction.halves.push_back(Half::From(half));
  for (const records::Acked& acked : staged.acks()) {
    if (!transaction.acks) transaction.acks = std::make_unique<StagedAcks>();
    auto& known = transaction.acks->by_subscription;
    if (known.empty() || known.rbegin()->subscription() != acked.subscription()) known.Add();
    known.rbegin()->MergeFrom(acked);
    transaction.acks->count += acked.offsets_size();
  }
  total_operations_ += transaction.operations();
}

void Transactions::Close(Transaction& transaction) {
  transaction.open = false;
  watched_.erase(transaction.id);
}

void Transactions::ChangeSubscriptionIds(std::uint64_t salt) {
  for (const auto& [id, transaction] : by_id_) {
    if (!transaction->acks) continue;
    for (records::Acked& acked : transaction->acks->by_subscription)
      acked.set_subscription(acked.subscription() ^ salt);
  }
}

Transaction* Transactions::Find(TransactionId id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

const Transaction* Transactions::Find(TransactionId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

std::vector<const Transaction*> Transactions::WatchedOf(ProducerId producer) const {
  std::vector<const Transaction*> found;
  for (auto id = watched_.lower_bound({producer}); id != watched_.end() && id->producer == producer;
       ++id) {
    found.push_back(Find(*id));
  }
  return found;
}

const ProducerGroup* Transactions::FindGroup(absl::string_view name) const {
  const auto found = groups_.find(name);
  return found == groups_.end() ? nullptr : &found->second;
}

const Transaction* Transactions::FindOldestAwaited() const {
  for (const auto& [serial, transaction] : by_serial_) {
    if (!transaction->rollback || transaction->parked ||
        std::ranges::any_of(transaction->halves, &Half::is_ordered)) {
      return transaction.get();
    }
  }
  return nullptr;
}

void Transactions::SetDetail(Transaction& transaction, const std::string& detail) {
  if (!last_detail_ || *last_detail_ != detail) {
    last_detail_ = std::make_shared<const std::string>(detail);
  }
  transaction.detail = detail.empty() ? nullptr : last_detail_;
}

}  // namespace escrow::core
