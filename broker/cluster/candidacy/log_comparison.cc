#include "broker/cluster/candidacy/log_comparison.h"

#include "absl/strings/str_cat.h"

namespace escrow::cluster {

// An in-sync node that is trusted has all that was committed, and so has one that is intact, unless
// its disk is an older copy. The highest log has whatever committed batches the others have.
LogComparison CompareLogs(const std::string& candidate, const Positions& heard,
                          const Names& in_sync, bool has_lost_end) {
  using enum LogComparison::Verdict;
  if (heard.at(candidate).trusted()) return {kCurrent};
  std::string furthest = candidate;
  std::size_t answered = 0;
  std::size_t intact = 0;
  bool has_trusted = false;
  for (const auto& [name, position] : heard) {
    if (!in_sync.contains(name)) continue;
    ++answered;
    intact += position.intact() ? 1 : 0;
    has_trusted |= position.trusted();
    if (HeightOf(position.last()) > HeightOf(heard.at(furthest).last())) furthest = name;
  }
  if (furthest != candidate) return {kBehind, furthest};
  // No node can vouch for what it has lost. An operator accepts that by leaving it alone in the
  // set.
  if (has_lost_end && !has_trusted && intact == 0 && in_sync.size() > 1) return {kTooFewHeard};
  if (has_trusted || answered == in_sync.size()) return {kCurrent};
  return {2 * intact > in_sync.size() ? kCurrentByMajority : kTooFewHeard};
}

std::string ExplainLostEnd(const std::string& node) {
  return absl::StrCat("node ", node,
                      " has lost the end of its log, and waits for an in-sync node that has not; "
                      "if there is none, restore a backup, or accept the loss and take the other "
                      "in-sync nodes out with `escrowctl cluster remove NODE --force`");
}

}  // namespace escrow::cluster
