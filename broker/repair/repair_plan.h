// What a repair would do to a log, and what that gives up.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/repair/log_analysis.h"

namespace escrow::repair {

// Offsets, as ranges from a first one to an end.
class OffsetSet {
 public:
  void Add(std::uint64_t first, std::uint64_t end);
  void Add(std::uint64_t offset) { Add(offset, offset + 1); }
  bool Contains(std::uint64_t offset) const;
  OffsetSet Without(const OffsetSet& other) const;

  const std::map<std::uint64_t, std::uint64_t>& ranges() const { return ranges_; }

 private:
  std::map<std::uint64_t, std::uint64_t> ranges_;
};

// What can be read after the place where the log is to be cut.
struct CutOff {
  // By topic. They will be given to other messages.
  std::map<std::uint32_t, OffsetSet> offsets;
  std::vector<std::string> prepared;
  std::vector<std::string> committed;
  std::vector<std::string> rolled_back;
  // Plain sends with a message that was not released at once.
  std::vector<std::string> held;
  std::vector<std::string> recalled;
  // The names of the XA branches that changed. Their managers count on what is given up.
  std::set<std::string> branches;
  // By group and topic.
  std::map<std::pair<std::string, std::uint32_t>, OffsetSet> acks;
  // The count of each kind of record.
  std::map<std::string, std::uint64_t> records;
};

struct RepairPlan {
  // To be mended in place.
  std::vector<storage::Damage> mends;
  // The new end of the log, and whether more than a torn tail lies after it.
  storage::Boundary end;
  bool cuts = false;
  CutOff cut_off;
  // Whether retention's floor has to be raised to the first segment that is left.
  bool raises_floor = false;
  // By topic: offsets that stay, but whose messages cannot be found any more.
  std::map<std::uint32_t, OffsetSet> lost;
  // The owners of those of them that are undecided or held, by offset.
  std::map<std::uint64_t, records::Id> lost_halves;
  // Undecided and held messages whose bodies are known, but which the index would not find.
  std::vector<records::Moved::Body> found_halves;
  // Transactions that were decided, by a record that is lost.
  std::vector<std::string> forgotten;
};

// Damage before the last whole checkpoint leaves the live state alone, and is mended in place. Any
// later record may rest on a lost one, so there the log is cut. Fails if no checkpoint is left.
absl::StatusOr<RepairPlan> PlanRepair(const LogAnalysis& found);

}  // namespace escrow::repair
