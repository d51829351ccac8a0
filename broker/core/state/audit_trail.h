// What operators have changed. It is part of the state, so that retention does not shorten it.
#pragma once

#include <deque>

#include "escrow/v1/types.pb.h"

namespace escrow::core {

class AuditTrail {
 public:
  // `action` has one target, and no number, count or times.
  void Add(v1::AuditEntry action, std::int64_t at_ms);
  void Restore(const v1::AuditEntry& entry) { entries_.push_back(entry); }

  // Oldest first.
  const std::deque<v1::AuditEntry>& entries() const { return entries_; }

 private:
  std::deque<v1::AuditEntry> entries_;
};

}  // namespace escrow::core
