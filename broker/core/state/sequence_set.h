// The sequence numbers that a producer has used.
#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"

namespace escrow::core {

// Stays small by forgetting its lowest ranges; numbers below the floor then count as used.
class SequenceSet {
 public:
  SequenceSet() = default;
  explicit SequenceSet(std::uint64_t floor) : floor_(floor) {}

  bool IsUnused(std::uint64_t sequence) const;
  void Add(std::uint64_t first, std::uint64_t end);

  // One more than the highest number used.
  std::uint64_t next() const { return ranges_.empty() ? floor_ : ranges_.rbegin()->second; }
  std::uint64_t floor() const { return floor_; }
  // From first to end; they neither touch nor overlap.
  const absl::btree_map<std::uint64_t, std::uint64_t>& ranges() const { return ranges_; }

 private:
  std::uint64_t floor_ = 1;
  absl::btree_map<std::uint64_t, std::uint64_t> ranges_;
};

}  // namespace escrow::core
