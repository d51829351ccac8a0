// Gives up the head of the log, by age, by size and for want of disk, a segment at a time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "broker/runtime/checkpointer.h"
#include "broker/runtime/index/timeline.h"
#include "broker/runtime/options.h"
#include "broker/runtime/retention/disk_gauge.h"
#include "broker/runtime/retention/relocator.h"
#include "broker/runtime/retention/segment_deleter.h"

namespace escrow::runtime {

// A *scan* examines the segments that may go, from the head on, until clearing them would free
// twice what it has to copy. Then they are cleared. If no such run of segments is found, they all
// stay.
class Retention {
 public:
  struct Parts {
    storage::CommitLog& log;
    GroupCommit& commits;
    Executor& executor;
    core::Core& core;
    Checkpointer& checkpointer;
    SegmentDeleter& deleter;
    const Timeline& timeline;
  };

  Retention(Parts parts, const Options& options);

  // Does a bounded piece of work, and has a job wake the host if more is left.
  void Step(core::Moment now, const DiskGauge& disk);
  core::Deadline NextDeadline() const;

  // The core has written something for a client. Retention's own writes are no reason to go on.
  void OnClientWrite() { client_writes_until_ = parts_.commits.written(); }

  // The bytes that have not been given up.
  std::uint64_t size() const { return parts_.commits.written() - floor(); }
  // Names who is owed most of what is in the way. Empty if retention is not held back.
  const std::string& held_by() const { return held_by_; }

 private:
  struct Scan {
    LogPosition next{};
    std::uint64_t segments = 0;
    std::uint64_t live_bytes = 0;
    std::map<std::string, std::uint64_t> owed_bytes;
    // A head-only scan takes in only the first segment, which is what a consumer that catches up
    // frees.
    bool head_only = false;
  };

  LogPosition floor() const { return parts_.core.state().floor; }
  bool IsOverSize() const { return options_.size > 0 && size() > target_; }
  bool NeedsSpace() const { return IsOverSize() || disk_is_tight_; }
  bool IsScanDue() const;
  core::Millis AgeOf(const storage::Segment& segment) const {
    return parts_.timeline.AgeOf(segment.base, segment.created_at_ms);
  }
  LogPosition YoungFrom(LogPosition segment_end, bool aged) const;
  bool IsAtLimit() const {
    return disk_is_short_ || (options_.size > 0 && size() >= options_.size);
  }
  std::optional<core::SegmentRange> RangeAt(LogPosition from, bool whatever_its_age) const;

  absl::Status Work(std::uint64_t free_bytes);
  absl::Status ContinueScan();
  void EndFruitlessScan();
  absl::Status Clear(const core::SegmentRange& range, const core::Liveness& liveness);
  void CloseActiveSegmentIfDue();
  void Yield();

  const Parts parts_;
  const RetentionOptions options_;
  const std::uint64_t segment_size_;
  // Clearing begins here, so that the log stays under its limit meanwhile.
  const std::uint64_t target_;
  Relocator relocator_;

  core::Moment now_;
  // The disk nears its reserve, even without the files that are about to go.
  bool disk_is_tight_ = false;
  bool disk_is_short_ = false;
  LogPosition client_writes_until_;
  std::optional<Scan> scan_;
  LogPosition clear_until_{};
  bool yielding_ = false;

  // Of the last scan, if it freed nothing.
  std::optional<LogPosition> fruitless_at_;
  core::Deadline next_head_scan_;
  core::Deadline next_full_scan_;
  core::Deadline next_regular_scan_;
  std::string held_by_;
  // At the limit, what nobody is owed does not hold retention back, however young.
  bool spare_young_ = true;
};

}  // namespace escrow::runtime
