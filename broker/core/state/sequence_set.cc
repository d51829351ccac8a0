#include "broker/core/state/sequence_set.h"

#include <algorithm>
#include <iterator>

#include "broker/core/base/config.h"

namespace escrow::core {

bool SequenceSet::IsUnused(std::uint64_t sequence) const {
  if (sequence < floor_) return false;
  const auto after = ranges_.upper_bound(sequence);
  return after == ranges_.begin() || std::prev(after)->second <= sequence;
}

void SequenceSet::Add(std::uint64_t first, std::uint64_t end) {
  if (end <= floor_) return;
  auto after = ranges_.upper_bound(first);
  while (after != ranges_.end() && after->first <= end) {
    end = std::max(end, after->second);
    after = ranges_.erase(after);
  }
  if (after != ranges_.begin() && std::prev(after)->second >= first) {
    std::uint64_t& joined_end = std::prev(after)->second;
    joined_end = std::max(joined_end, end);
    return;
  }
  ranges_.emplace(first, end);
  if (ranges_.size() > limits::kSequenceGaps) {
    floor_ = ranges_.begin()->second;
    ranges_.erase(ranges_.begin());
  }
}

}  // namespace escrow::core
