// Keys in the order of their deadlines.
#pragma once

#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "broker/core/base/time.h"

namespace escrow::core {

// Of any schedule: an ordered container of pairs that begin with a deadline.
Deadline FirstDue(const auto& queue) { return queue.empty() ? kNever : queue.begin()->first; }

template <typename Key>
class DeadlineQueue {
 public:
  // With kNever, the key leaves the queue.
  void Set(const Key& key, Deadline due) {
    if (const auto old = by_key_.extract(key)) by_time_.erase({old.mapped(), key});
    if (due == kNever) return;
    by_key_.emplace(key, due);
    by_time_.emplace(due, key);
  }
  Deadline Get(const Key& key) const {
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? kNever : found->second;
  }

  bool empty() const { return by_time_.empty(); }
  auto begin() const { return by_time_.begin(); }
  auto end() const { return by_time_.end(); }

 private:
  absl::btree_map<Key, Deadline> by_key_;
  absl::btree_set<std::pair<Deadline, Key>> by_time_;
};

}  // namespace escrow::core
