#include "broker/cluster/candidacy/log_comparison.h"

#include <utility>

namespace escrow::cluster {
namespace {

std::pair<std::uint64_t, std::uint64_t> RankOf(const peers::Position& position) {
  return {position.last().epoch(), position.last().end()};
}

}  // namespace

// An in-sync node that is trusted has all that was committed, and so has one that is intact, unless
// its disk is an older copy. The highest log has whatever committed batches the others have.
LogComparison CompareLogs(const std::string& candidate, const Positions& heard,
                          const Names& in_sync) {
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
    if (RankOf(position) > RankOf(heard.at(furthest))) furthest = name;
  }
  if (furthest != candidate) return {kBehind, furthest};
  if (has_trusted || answered == in_sync.size()) return {kCurrent};
  return {2 * intact > in_sync.size() ? kCurrentByMajority : kTooFewHeard};
}

}  // namespace escrow::cluster
