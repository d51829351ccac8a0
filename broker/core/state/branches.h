// The XA branches that their managers have not finished with.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "broker/core/base/records.h"

namespace escrow::core {

// See v1::BranchInfo::name.
std::string NameOf(const v1::Xid& xid);
v1::BranchState StateOf(const records::Branch& branch);

class Branches {
 public:
  using ByName = absl::btree_map<std::string, records::Branch>;

  void Put(const records::Branch& branch);
  void Remove(const std::string& name);

  // The results hold until the next change.
  const records::Branch* Find(const std::string& name) const;
  const records::Branch* Find(TransactionId transaction) const;
  // The names of those in which its work is active or suspended.
  std::vector<std::string> AssociatedWith(ProducerId producer) const;

  const ByName& by_name() const { return by_name_; }

 private:
  ByName by_name_;
  absl::flat_hash_map<TransactionId, std::string> by_transaction_;
  absl::btree_set<std::pair<ProducerId, std::string>> by_producer_;
};

}  // namespace escrow::core
