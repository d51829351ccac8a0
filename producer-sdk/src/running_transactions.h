// The transactions whose local work may still be running in this process.
//
// A check callback would find no trace of such work and roll its message back, just before the
// work commits. The set is process-wide since the broker may ask any producer of the group.
#pragma once

#include <mutex>
#include <string>

#include "absl/container/flat_hash_set.h"

namespace escrow::sdk {

class RunningTransactions {
 public:
  static RunningTransactions& InThisProcess() {
    // Never destroyed, because handles with static lifetime may still need it.
    static auto* const kInstance = new RunningTransactions;
    return *kInstance;
  }

  void Add(const std::string& id) {
    const std::lock_guard lock(mutex_);
    ids_.insert(id);
  }

  void Remove(const std::string& id) {
    const std::lock_guard lock(mutex_);
    ids_.erase(id);
  }

  bool Contains(const std::string& id) {
    const std::lock_guard lock(mutex_);
    return ids_.contains(id);
  }

 private:
  std::mutex mutex_;
  absl::flat_hash_set<std::string> ids_;
};

}  // namespace escrow::sdk
