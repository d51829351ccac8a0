#include "broker/core/state/transactions.h"

#include <glog/logging.h>

namespace escrow::core {

Transaction& Transactions::Add(Transaction transaction, const std::string& group) {
  auto owned = std::make_unique<Transaction>(std::move(transaction));
  Transaction& added = *owned;
  CHECK(by_id_.emplace(added.id, &added).second) << added.id.ToString() << " began twice";
  by_serial_.emplace_hint(by_serial_.end(), added.serial(), std::move(owned));
  if (added.guarded) guarded_.insert(added.id);

  added.group = &groups_[group];
  if (added.group->undecided++ == 0) added.group->name = group;
  return added;
}

void Transactions::Remove(Transaction& transaction) {
  Schedule(transaction, kNever, transaction.parked);
  if (--transaction.group->undecided == 0) groups_.erase(groups_.find(transaction.group->name));
  by_id_.erase(transaction.id);
  if (transaction.guarded) guarded_.erase(transaction.id);
  by_serial_.erase(transaction.serial());
}

Transaction* Transactions::Find(TransactionId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

std::vector<Transaction*> Transactions::GuardedOf(ProducerId producer) const {
  std::vector<Transaction*> found;
  for (auto id = guarded_.lower_bound({producer}); id != guarded_.end() && id->producer == producer;
       ++id) {
    found.push_back(Find(*id));
  }
  return found;
}

const ProducerGroup* Transactions::FindGroup(absl::string_view name) const {
  const auto found = groups_.find(name);
  return found == groups_.end() ? nullptr : &found->second;
}

void Transactions::Schedule(Transaction& transaction, Deadline due, bool parked) {
  const auto queue = [&]() -> CheckQueue& {
    return transaction.parked ? transaction.group->probes : transaction.group->checks;
  };
  if (transaction.due != kNever) queue().erase({transaction.due, transaction.serial()});
  transaction.due = due;
  transaction.parked = parked;
  if (due != kNever) queue().emplace(due, transaction.serial());
}

void Transactions::SetDetail(Transaction& transaction, const std::string& detail) {
  if (!last_detail_ || *last_detail_ != detail) {
    last_detail_ = std::make_shared<const std::string>(detail);
  }
  transaction.detail = detail.empty() ? nullptr : last_detail_;
}

}  // namespace escrow::core
