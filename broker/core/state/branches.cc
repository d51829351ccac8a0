#include "broker/core/state/branches.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "broker/core/base/config.h"
#include "broker/core/base/xa_codes.h"

namespace escrow::core {

std::string NameOf(const v1::Xid& xid) {
  return absl::StrCat(xid.format_id(), ":", absl::BytesToHexString(xid.global_id()), ":",
                      absl::BytesToHexString(xid.qualifier()));
}

v1::BranchState StateOf(const records::Branch& branch) {
  if (branch.code() == xa::kHeuristicCommit) return v1::BRANCH_STATE_HEURISTIC_COMMIT;
  if (branch.code() == xa::kHeuristicRollback) return v1::BRANCH_STATE_HEURISTIC_ROLLBACK;
  if (branch.has_decision()) return v1::BRANCH_STATE_ROLLBACK_ONLY;
  if (branch.prepared_at_ms() != 0) return v1::BRANCH_STATE_PREPARED;
  if (!branch.active().empty()) return v1::BRANCH_STATE_ACTIVE;
  return branch.suspended().empty() ? v1::BRANCH_STATE_IDLE : v1::BRANCH_STATE_SUSPENDED;
}

void Branches::Put(const records::Branch& branch) {
  const std::string name = NameOf(branch.xid());
  Remove(name);
  by_name_[name] = branch;
  by_transaction_[IdOf(branch.transaction())] = name;
  for (const std::uint64_t id : branch.active()) by_producer_.emplace(ProducerId{id}, name);
  for (const std::uint64_t id : branch.suspended()) by_producer_.emplace(ProducerId{id}, name);
}

void Branches::Remove(const std::string& name) {
  const auto removed = by_name_.extract(name);
  if (removed.empty()) return;
  const records::Branch& branch = removed.mapped();
  by_transaction_.erase(IdOf(branch.transaction()));
  for (const std::uint64_t id : branch.active()) by_producer_.erase({ProducerId{id}, name});
  for (const std::uint64_t id : branch.suspended()) by_producer_.erase({ProducerId{id}, name});
}

const records::Branch* Branches::Find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &found->second;
}

const records::Branch* Branches::Find(TransactionId transaction) const {
  const auto found = by_transaction_.find(transaction);
  return found == by_transaction_.end() ? nullptr : Find(found->second);
}

std::vector<std::string> Branches::AssociatedWith(ProducerId producer) const {
  std::vector<std::string> names;
  for (auto next = by_producer_.lower_bound({producer, ""});
       next != by_producer_.end() && next->first == producer; ++next) {
    names.push_back(next->second);
  }
  return names;
}

}  // namespace escrow::core
