// What the readers of a replicated log have found damaged, and what has come of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "common/extent.h"

namespace escrow::storage {

enum class Prospect : std::uint8_t {
  // The peers have yet to be asked, which takes moments.
  kBeingMended,
  // No peer has given it, but one that could not be asked may have it.
  kAwaitsPeer,
  // No copy has it whole.
  kLost,
};

// Only lost bytes read as DataLoss, so nothing is given up that a peer may have. These tell the
// other two errors, which are Unavailable.
bool IsBeingMended(const absl::Status& status);
bool IsMendable(const absl::Status& status);

// A place is an item, or with a size of 0 the batch that begins there. For any thread.
class DamageReports {
 public:
  // Gives the error for the reader, according to the place's prospect.
  absl::Status Add(Extent place, const absl::Status& damage);
  // Without a prospect, the place is whole again or gone.
  void Settle(Extent place, std::optional<Prospect> prospect);
  void Clear();

  // A new report is one that has never been settled.
  bool has_new() const { return new_count_ > 0; }
  std::optional<LogPosition> FindNew() const;
  std::vector<Extent> Between(LogPosition from, LogPosition to) const;
  // Rises when a read that was told to wait is worth repeating.
  std::uint64_t settlements() const { return settlements_; }

 private:
  struct Report {
    std::uint32_t size = 0;
    Prospect prospect = Prospect::kBeingMended;
  };

  mutable std::mutex mutex_;
  std::map<LogPosition, Report> reports_;
  std::atomic<std::size_t> new_count_ = 0;
  std::atomic<std::uint64_t> settlements_ = 0;
};

}  // namespace escrow::storage
