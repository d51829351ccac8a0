#include "tools/escrowctl/offline/repair_plan.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/escrowctl/offline/live_state.h"

namespace escrow::ctl {
namespace {

// The latest end up to which the log can be replayed.
storage::Boundary FindReplayableEnd(const Examination& found) {
  storage::Boundary end = found.log.end;
  for (LogPosition tried{UINT64_MAX}; std::exchange(tried, end.position) != end.position;) {
    const LogPosition start = found.ReplayStart(end.position);
    for (const storage::Damage& damage : found.log.damage) {
      if (damage.loses_records() && damage.batch_end > start &&
          damage.batch.position < end.position) {
        end = damage.batch;
      }
    }
    for (const storage::Boundary& batch : found.fillers) {
      if (batch.position >= start && batch.position < end.position) end = batch;
    }
  }
  return end;
}

// Reads the log a second time, knowing where it will end.
class Planner {
 public:
  Planner(const Examination& found, RepairPlan& plan)
      : plan_(plan),
        replay_start_(found.ReplayStart(plan.end.position)),
        floor_(std::max(found.Floor(plan.end.position), found.log.start())),
        replaying_(replay_start_ == LogPosition{}) {}

  void Take(const records::Record& record, LogPosition batch, Extent extent) {
    if (batch >= plan_.end.position) return TakeCutOff(record, extent);
    replaying_ |= batch >= replay_start_ && record.has_checkpoint_head();
    if (replaying_) state_.Apply(record);
    if (record.has_staged()) unsettled_.insert(IdText(record.staged().id()));
    if (record.op().has_decided()) unsettled_.erase(IdText(record.op().id()));
    VisitPlacements(record, extent, [&](const records::Entry& entry, const records::Id* /*owner*/) {
      if (LogPosition{entry.position()} >= floor_) indexed_[entry.topic()].Add(entry.offset());
    });
  }

  void Finish() {
    std::map<std::uint32_t, OffsetSet> needed = OwedOffsets();
    for (const auto& [id, topic] : state_.topics) {
      needed[id].Add(topic.gapless_from, topic.next_offset);
    }
    for (const auto& [id, staged] : state_.undecided) {
      unsettled_.erase(id);
      for (const records::Entry& half : staged.halves()) {
        if (!KeepsHalf(staged.id(), half)) plan_.lost[kHalfTopicId].Add(half.offset());
      }
    }
    for (const auto& [topic, offsets] : needed) {
      const OffsetSet missing = offsets.Without(indexed_[topic]);
      for (const auto& [first, end] : missing.ranges()) plan_.lost[topic].Add(first, end);
    }
    plan_.forgotten.assign(unsettled_.begin(), unsettled_.end());
  }

 private:
  // Below `gapless_from` the broker would take a missing offset for an expired one, and skip it.
  std::map<std::uint32_t, OffsetSet> OwedOffsets() {
    std::map<std::uint32_t, OffsetSet> owed;
    for (const auto& [id, subscription] : state_.subscriptions) {
      const LiveState::Topic& topic = state_.topics[subscription.topic];
      OffsetSet& offsets = owed[subscription.topic];
      for (const std::uint64_t offset : subscription.unacked) offsets.Add(offset);
      if (state_.lets_expire[subscription.group]) continue;
      offsets.Add(std::max(subscription.next_offset, topic.first_offset), topic.next_offset);
    }
    return owed;
  }

  // Retention finds an undecided half through the index, and would drop one that is not there.
  bool KeepsHalf(const records::Id& owner, const records::Entry& half) {
    if (LogPosition{half.position()} < floor_) {
      plan_.lost_halves[half.offset()] = owner;
      return false;
    }
    if (indexed_[kHalfTopicId].Contains(half.offset())) return true;
    indexed_[kHalfTopicId].Add(half.offset());
    records::Moved::Body& body = plan_.found_halves.emplace_back();
    *body.mutable_entry() = half;
    body.mutable_entry()->set_topic(kHalfTopicId);
    *body.mutable_owner() = owner;
    return true;
  }

  void TakeCutOff(const records::Record& record, Extent extent) {
    CutOff& cut = plan_.cut_off;
    ++cut.records[records::Record::descriptor()->FindFieldByNumber(record.kind_case())->name()];
    VisitPlacements(record, extent, [&](const records::Entry& entry, const records::Id* /*owner*/) {
      if (entry.topic() == kHalfTopicId || entry.topic() == kOpTopicId) return;
      // The offsets in between were given out by records that cannot be read.
      const std::uint64_t next_offset = state_.topics[entry.topic()].next_offset;
      if (entry.offset() >= next_offset)
        cut.offsets[entry.topic()].Add(next_offset, entry.offset() + 1);
    });
    if (record.has_staged()) cut.prepared.push_back(IdText(record.staged().id()));
    if (record.op().has_decided()) {
      const bool commit = record.op().decided().outcome() == v1::OUTCOME_COMMIT;
      (commit ? cut.committed : cut.rolled_back).push_back(IdText(record.op().id()));
    }
    if (!later_) later_.emplace().subscriptions = state_.subscriptions;
    if (record.has_subscribed() || record.has_paused() || record.has_checkpoint_head()) {
      later_->Apply(record);
    }
    for (const std::uint64_t offset : record.acked().offsets()) {
      const LiveState::Subscription& reader = later_->subscriptions[record.acked().subscription()];
      cut.acks[{reader.group, reader.topic}].Add(offset);
    }
  }

  RepairPlan& plan_;
  const LogPosition replay_start_;
  const LogPosition floor_;
  bool replaying_;
  LiveState state_;
  // Names the groups of the acks that are cut off.
  std::optional<LiveState> later_;
  // By topic: the offsets that a new index would hold.
  std::map<std::uint32_t, OffsetSet> indexed_;
  std::set<std::string> unsettled_;
};

}  // namespace

void OffsetSet::Add(std::uint64_t first, std::uint64_t end) {
  if (first >= end) return;
  auto range = ranges_.upper_bound(first);
  if (range != ranges_.begin() && std::prev(range)->second >= first) {
    --range;
  } else {
    range = ranges_.emplace_hint(range, first, end);
  }
  range->second = std::max(range->second, end);
  for (auto next = std::next(range); next != ranges_.end() && next->first <= range->second;) {
    range->second = std::max(range->second, next->second);
    next = ranges_.erase(next);
  }
}

bool OffsetSet::Contains(std::uint64_t offset) const {
  const auto after = ranges_.upper_bound(offset);
  return after != ranges_.begin() && offset < std::prev(after)->second;
}

OffsetSet OffsetSet::Without(const OffsetSet& other) const {
  OffsetSet rest;
  for (const auto& [first, end] : ranges_) {
    std::uint64_t from = first;
    auto taken = other.ranges_.upper_bound(first);
    if (taken != other.ranges_.begin()) --taken;
    for (; taken != other.ranges_.end() && taken->first < end; ++taken) {
      rest.Add(from, taken->first);
      from = std::max(from, taken->second);
    }
    rest.Add(from, end);
  }
  return rest;
}

absl::StatusOr<RepairPlan> PlanRepair(const Examination& found) {
  RepairPlan plan{.end = FindReplayableEnd(found)};
  const LogPosition end = plan.end.position;
  if (found.ReplayStart(end) < found.log.start()) {
    return absl::DataLossError(absl::StrCat(
        "no whole checkpoint is left before position ", ToInteger(end),
        ", and the start of the log is gone, so it cannot be repaired; restore a backup"));
  }
  plan.cuts = end < found.log.end.position;
  plan.raises_floor = found.Floor(end) < found.log.start();
  for (const storage::Damage& damage : found.log.damage) {
    const bool stays = damage.kind == storage::Damage::Kind::kSegmentHeader
                           ? damage.segment.base <= end
                           : damage.batch.position < end;
    if (damage.needs_repair() && stays) plan.mends.push_back(damage);
  }

  Planner planner(found, plan);
  storage::LogSurvey log;
  records::Record record;
  const auto visit = [&](const storage::Boundary& batch, const storage::Item& item) {
    if (item.kind == storage::ItemKind::kBody) return absl::OkStatus();
    ESCROW_RETURN_IF_ERROR(ParseRecord(log, item, record));
    planner.Take(record, batch.position, item.extent);
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(WalkLog(storage::PosixFileSystem(), found.source, log, visit));
  planner.Finish();
  return plan;
}

}  // namespace escrow::ctl
