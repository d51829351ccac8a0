#include "broker/runtime/retention/retention.h"

#include <glog/logging.h>

#include <algorithm>
#include <limits>

#include "common/status_macros.h"

namespace escrow::runtime {
namespace {

using core::Millis;

constexpr Millis kHeadScanPeriod(250);
// A look at one range takes about 10 ms of the core's thread, so fruitless scans take a twentieth
// of it at most.
constexpr Millis kRestPerSegment(200);
constexpr Millis kLongestScanPeriod = std::chrono::minutes(1);
// A segment is closed after this part of the retention time, however little it holds.
constexpr int kSegmentsPerAge = 8;

}  // namespace

Retention::Retention(Parts parts, const Options& options)
    : parts_(parts),
      options_(options.retention),
      segment_size_(options.log.segment_size),
      target_(options_.size - std::min(options_.size, std::max(options_.size / 10, segment_size_))),
      relocator_(parts.log, parts.commits, parts.executor, parts.core.retention()),
      client_writes_until_(parts.commits.written()) {}

void Retention::Step(core::Moment now, const DiskGauge& disk) {
  now_ = now;
  const std::uint64_t margin = disk.base_reserve() / 4;
  disk_is_short_ = disk.is_short();
  disk_is_tight_ = disk.FreeBytesAfterDeleting(floor()) < disk.reserve() + margin;
  if (yielding_) return;
  std::uint64_t room = disk.room_for_moves();
  // A backup or the index may keep the files of earlier moves, and more would then free nothing.
  if (floor() > parts_.log.start()) room -= std::min(room, 2 * margin);
  const absl::Status status = Work(room);
  if (status.ok()) return;
  LOG_EVERY_T(WARNING, 60) << "Retention has to wait: " << status.message();
  clear_until_ = floor();
  scan_ = Scan{.head_only = true};
  EndFruitlessScan();
}

core::Deadline Retention::NextDeadline() const {
  if (yielding_ || relocator_.is_busy()) return core::kNever;
  const bool changed = NeedsSpace() && fruitless_at_ != parts_.commits.written();
  return changed && next_head_scan_ > now_.steady ? std::min(next_head_scan_, next_regular_scan_)
                                                  : next_regular_scan_;
}

absl::Status Retention::Work(std::uint64_t free_bytes) {
  if (relocator_.is_busy()) ESCROW_RETURN_IF_ERROR(relocator_.Step(free_bytes));
  if (relocator_.is_busy()) return absl::OkStatus();
  if (floor() < clear_until_) {
    const core::SegmentRange range = *RangeAt(floor(), true);
    ESCROW_ASSIGN_OR_RETURN(const auto liveness, parts_.core.retention().FindLiveness(range));
    return Clear(range, liveness);
  }
  if (!scan_ && IsScanDue())
    scan_ = Scan{.next = floor(), .head_only = now_.steady < next_full_scan_};
  return scan_ ? ContinueScan() : absl::OkStatus();
}

bool Retention::IsScanDue() const {
  if (now_.steady >= next_regular_scan_) return true;
  if (!NeedsSpace()) return false;
  if (!fruitless_at_) return true;
  const std::uint64_t since = parts_.commits.written() - *fruitless_at_;
  return since >= segment_size_ || (since > 0 && now_.steady >= next_head_scan_);
}

LogPosition Retention::YoungFrom(LogPosition segment_end, bool aged) const {
  if (!spare_young_) return LogPosition{std::numeric_limits<std::uint64_t>::max()};
  return aged ? segment_end : segment_end + (IsOverSize() ? target_ : size()) / 2;
}

std::optional<core::SegmentRange> Retention::RangeAt(LogPosition from,
                                                     bool whatever_its_age) const {
  const std::optional<storage::Segment> next = parts_.log.SegmentAfter(from);
  if (!next) return std::nullopt;
  // Retention's own writes stay, or it would never rest. But those before the last checkpoint can
  // go without another, and an earlier checkpoint among them must not keep the log full.
  const bool is_superseded = whatever_its_age && next->base <= parts_.checkpointer.last();
  if (from >= client_writes_until_ && !is_superseded) return std::nullopt;
  const bool aged = AgeOf(*next) >= options_.age;
  if (!aged && !whatever_its_age) return std::nullopt;
  return core::SegmentRange{.from = from,
                            .to = next->base,
                            .young_for = options_.age,
                            .young_from = YoungFrom(next->base, aged),
                            .keep_unread = !IsOverSize()};
}

absl::Status Retention::ContinueScan() {
  const std::optional<core::SegmentRange> range = RangeAt(scan_->next, NeedsSpace());
  if (!range || (scan_->head_only && scan_->segments > 0)) {
    EndFruitlessScan();
    return absl::OkStatus();
  }
  ESCROW_ASSIGN_OR_RETURN(const auto liveness, parts_.core.retention().FindLiveness(*range));
  scan_->next = range->to;
  ++scan_->segments;
  scan_->live_bytes += liveness.live_bytes;
  for (const auto& [name, bytes] : liveness.owed_bytes) scan_->owed_bytes[name] += bytes;
  if (range->to - floor() >= 2 * scan_->live_bytes) {
    clear_until_ = range->to;
    scan_.reset();
    fruitless_at_.reset();
    next_regular_scan_ = next_full_scan_ = now_.steady;
    if (range->from == floor()) return Clear(*range, liveness);
  }
  Yield();
  return absl::OkStatus();
}

void Retention::EndFruitlessScan() {
  const Scan scan = *std::exchange(scan_, std::nullopt);
  if (IsAtLimit() && scan.live_bytes > 0 && std::exchange(spare_young_, false)) {
    scan_ = Scan{.next = floor()};
    return Yield();
  }
  if (!scan.head_only) {
    const auto most = std::ranges::max_element(
        scan.owed_bytes, [](const auto& a, const auto& b) { return a.second < b.second; });
    std::string held_by = most == scan.owed_bytes.end() ? "" : most->first;
    if (held_by.empty() && IsOverSize() && floor() >= client_writes_until_) {
      held_by =
          "the broker's own record of undecided transactions, topics and groups, and its audit "
          "trail";
    }
    if (!held_by.empty() && held_by != held_by_) {
      LOG_EVERY_T(WARNING, 10) << "Retention is held back by " << held_by;
    }
    held_by_ = held_by;
    next_full_scan_ = now_.steady + kRestPerSegment * scan.segments;
  }
  CloseActiveSegmentIfDue();
  fruitless_at_ = parts_.commits.written();
  next_head_scan_ = now_.steady + kHeadScanPeriod;
  next_regular_scan_ =
      now_.steady + std::clamp(options_.age / kSegmentsPerAge, kHeadScanPeriod, kLongestScanPeriod);
  // A head-only scan does not settle the matter.
  if (scan.head_only) {
    next_regular_scan_ = std::clamp(next_full_scan_, next_head_scan_, next_regular_scan_);
  }
}

absl::Status Retention::Clear(const core::SegmentRange& range, const core::Liveness& liveness) {
  Yield();
  if (!liveness.live.empty()) {
    relocator_.Begin(liveness.live);
    return absl::OkStatus();
  }
  ESCROW_RETURN_IF_ERROR(parts_.core.retention().Trim(range.to, liveness));
  if (disk_is_tight_ && !IsOverSize()) {
    LOG_EVERY_T(WARNING, 60) << "The disk is nearly full, so messages that every group has "
                                "acknowledged are deleted early";
  }
  parts_.checkpointer.NeedFrom(range.to);
  parts_.deleter.Schedule(range.to, parts_.commits.written());
  if (!IsAtLimit()) {
    held_by_.clear();
    spare_young_ = true;
  }
  return absl::OkStatus();
}

void Retention::CloseActiveSegmentIfDue() {
  const storage::Segment active = parts_.log.SegmentAt(parts_.commits.written());
  // After a step of the clock, the next segment's time tells a later run when this one ended.
  const Millis by_clock = std::chrono::abs(Millis(now_.wall_ms - active.created_at_ms));
  const bool old = std::max(AgeOf(active), by_clock) >= options_.age / kSegmentsPerAge;
  // On a small disk, the one segment may be all there is to give up.
  const std::uint64_t used = parts_.commits.written() - active.base;
  const bool full =
      (IsOverSize() && used >= segment_size_) ||
      (disk_is_tight_ && active.base == floor() && used >= std::min(segment_size_, kMiB));
  if (active.base >= client_writes_until_ || !(old || full)) return;
  // The checkpoint would come out of the reserve, and free nothing while older segments stay.
  if (disk_is_short_ && active.base > floor()) return;
  parts_.commits.RollSegment();
  // A segment begins with a batch, and this one will be needed anyway.
  parts_.checkpointer.NeedFrom(parts_.commits.open_position());
}

void Retention::Yield() {
  yielding_ = true;
  parts_.executor.Submit(
      {.lane = Lane::kColdRead, .work = [] {}, .then = [this] { yielding_ = false; }});
}

}  // namespace escrow::runtime
