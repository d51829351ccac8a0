#include "broker/repair/repair_plan.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "broker/core/apply/apply.h"
#include "broker/core/base/placements.h"
#include "common/status_macros.h"

namespace escrow::repair {
namespace {

// The latest end up to which the log can be replayed.
storage::Boundary FindReplayableEnd(const LogAnalysis& found) {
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

// Lists what the records after a cut did. They may rest on lost ones, so they cannot be applied.
class CutOffReader {
 public:
  CutOffReader(const core::State& at_cut, CutOff& cut) : cut_(cut) {
    for (const auto& [name, topic] : at_cut.topics.by_name()) {
      next_offsets_[core::Raw(topic->id)] = topic->next_offset;
    }
    for (const auto& [key, subscription] : at_cut.subscriptions.by_key()) {
      readers_[core::Raw(subscription->id)] = {subscription->group,
                                               core::Raw(subscription->topic->id)};
      first_owed_[readers_[core::Raw(subscription->id)]] = subscription->next_offset;
    }
  }

  void Take(const records::Record& record, Extent extent) {
    const auto* kind = records::Record::descriptor()->FindFieldByNumber(record.kind_case());
    ++cut_.records[std::string(kind->name())];
    if (record.has_topic_created())
      next_offsets_[record.topic_created().id()] = record.topic_created().first_offset();
    core::VisitPlacements(record, extent, [&](const core::Placement& placed) {
      if (core::Topic{.id = placed.topic}.hidden()) return;
      // The offsets in between were given out by records that cannot be read.
      const std::uint32_t topic = core::Raw(placed.topic);
      const std::uint64_t end = placed.entry.offset() + 1;
      if (end > next_offsets_[topic]) cut_.offsets[topic].Add(next_offsets_[topic], end);
    });
    TakeTransactions(record);
    TakeBranch(record.branched());
    FollowReaders(record);
    TakeAcks(record.acked());
    TakeCommits(record.queues_changed());
    TakeAcks(record.redriven().acked());
    if (!core::IsCommit(record)) return;
    for (const records::Acked& acked : record.op().decided().acks()) TakeAcks(acked);
  }

 private:
  void TakeAcks(const records::Acked& acked) {
    for (const std::uint64_t offset : acked.offsets()) {
      auto [group, topic] = readers_[acked.subscription()];
      if (core::IsRedriven(offset)) topic = core::Raw(core::kRedriveTopic);
      cut_.acks[{group, topic}].Add(offset & ~core::kRedrivenBit);
    }
  }

  // Of a group that reads by queue: the stretch of the topic in which its offsets go back.
  void TakeCommits(const records::QueuesChanged& changed) {
    for (const records::QueuesChanged::Queue& queue : changed.queues()) {
      const auto& reader = readers_[changed.subscription()];
      if (queue.offset() > first_owed_[reader])
        cut_.acks[reader].Add(first_owed_[reader], queue.offset());
    }
  }

  void TakeTransactions(const records::Record& record) {
    const records::Op& op = record.op();
    if (record.has_staged() && !record.staged().open())
      cut_.prepared.push_back(IdText(record.staged().id()));
    if (op.has_decided()) {
      (core::IsCommit(record) ? cut_.committed : cut_.rolled_back).push_back(IdText(op.id()));
    }
    if (op.has_recalled()) {
      cut_.recalled.push_back(
          core::MessageId{core::IdOf(op.id()), op.recalled().part()}.ToString());
    }
    if (std::ranges::any_of(record.sent().released(), &records::Entry::held)) {
      cut_.held.push_back(IdText(record.sent().id()));
    }
  }

  void TakeBranch(const records::Branched& branched) {
    if (branched.has_now()) cut_.branches.insert(core::NameOf(branched.now().xid()));
    if (branched.has_gone()) cut_.branches.insert(core::NameOf(branched.gone()));
  }

  void FollowReaders(const records::Record& record) {
    const auto note = [&](const records::Subscribed& subscribed) {
      readers_[subscribed.id()] = {subscribed.group(), subscribed.topic()};
    };
    if (record.has_subscribed()) note(record.subscribed());
    for (const auto& saved : record.checkpoint_head().subscriptions()) note(saved.subscribed());
    if (const std::uint64_t salt = record.paused().receipt_salt(); salt != 0) {
      for (auto& [id, reader] : std::exchange(readers_, {}))
        readers_[id ^ salt] = std::move(reader);
    }
  }

  CutOff& cut_;
  std::map<std::uint32_t, std::uint64_t> next_offsets_;
  // The group and topic of each subscription.
  std::map<std::uint64_t, std::pair<std::string, std::uint32_t>> readers_;
  // By group and topic, at the cut.
  std::map<std::pair<std::string, std::uint32_t>, std::uint64_t> first_owed_;
};

// What the group has yet to reach. Retention may have taken those that have expired.
OffsetSet OwedAhead(const core::Subscription& subscription) {
  OffsetSet expired;
  const core::RunSet::Encoded runs = subscription.expired_ahead.Encode();
  std::uint64_t end = 0;
  for (int i = 0; i + 1 < runs.size(); i += 2) {
    const std::uint64_t first = end + runs[i];
    end = first + runs[i + 1];
    expired.Add(first, end);
  }
  const core::Topic& topic = *subscription.topic;
  OffsetSet ahead;
  ahead.Add(std::max(subscription.next_offset, topic.first_offset), topic.next_offset);
  return ahead.Without(expired);
}

// Reads the log a second time, knowing where it will end, and replays it as the broker will.
class Planner {
 public:
  Planner(const LogAnalysis& found, RepairPlan& plan)
      : plan_(plan),
        replay_start_(found.ReplayStart(plan.end.position)),
        floor_(std::max(found.Floor(plan.end.position), found.log.start())),
        replaying_(replay_start_ == LogPosition{}) {}

  void Take(const records::Record& record, LogPosition batch, Extent extent) {
    if (batch >= plan_.end.position) {
      if (!cut_off_) cut_off_.emplace(state_, plan_.cut_off);
      return cut_off_->Take(record, extent);
    }
    if (replaying_) {
      core::Apply(record, {}, state_, timers_);
    } else if (batch >= replay_start_ && record.has_checkpoint_head()) {
      core::Restore(record, {}, state_, timers_);
      replaying_ = true;
    }
    if (record.has_staged()) unsettled_.insert(IdText(record.staged().id()));
    if (record.op().has_decided()) unsettled_.erase(IdText(record.op().id()));
    core::VisitPlacements(record, extent, [&](const core::Placement& placed) {
      if (LogPosition{placed.entry.position()} < floor_) return;
      indexed_[core::Raw(placed.topic)].Add(placed.entry.offset());
    });
  }

  void Finish() {
    std::map<std::uint32_t, OffsetSet> needed = OwedOffsets();
    for (const auto& [name, topic] : state_.topics.by_name()) {
      needed[core::Raw(topic->id)].Add(topic->gapless_from, topic->next_offset);
    }
    for (const auto& [serial, transaction] : state_.transactions.by_serial()) {
      unsettled_.erase(transaction->id.ToString());
      for (const core::Half& half : transaction->halves) KeepHalf(transaction->id, half);
    }
    for (const auto& [offset, held] : state_.held.all()) KeepHalf(held.id.transaction, held.half);
    for (const auto& [topic, offsets] : needed) {
      const OffsetSet missing = offsets.Without(indexed_[topic]);
      for (const auto& [first, end] : missing.ranges()) plan_.lost[topic].Add(first, end);
    }
    plan_.forgotten.assign(unsettled_.begin(), unsettled_.end());
  }

 private:
  // Below `gapless_from` the broker would take a missing offset for an expired one, and skip it.
  std::map<std::uint32_t, OffsetSet> OwedOffsets() const {
    std::map<std::uint32_t, OffsetSet> owed;
    for (const auto& [key, subscription] : state_.subscriptions.by_key()) {
      const core::Topic& topic = *subscription->topic;
      OffsetSet& offsets = owed[core::Raw(topic.id)];
      for (std::uint64_t offset = subscription->NextOwed(0); offset < subscription->next_offset;
           offset = subscription->NextOwed(offset + 1)) {
        offsets.Add(offset);
      }
      for (const auto& [offset, lease] : subscription->redriven()) {
        owed[core::Raw(core::kRedriveTopic)].Add(offset & ~core::kRedrivenBit);
      }
      if (state_.LetsExpire(*subscription)) continue;
      const OffsetSet ahead = OwedAhead(*subscription);
      for (const auto& [first, end] : ahead.ranges()) offsets.Add(first, end);
    }
    return owed;
  }

  // Retention finds an undecided or held message through the index, and would drop one that is not
  // there.
  void KeepHalf(core::TransactionId owner, const core::Half& half) {
    if (half.body.position < floor_) {
      core::SetId(plan_.lost_halves[half.half_offset], owner);
      return plan_.lost[kHalfTopicId].Add(half.half_offset);
    }
    if (indexed_[kHalfTopicId].Contains(half.half_offset)) return;
    indexed_[kHalfTopicId].Add(half.half_offset);
    records::Moved::Body& body = plan_.found_halves.emplace_back();
    core::SetEntry(*body.mutable_entry(), core::kHalfTopic, half.half_offset, half.body);
    core::SetId(*body.mutable_owner(), owner);
  }

  RepairPlan& plan_;
  const LogPosition replay_start_;
  const LogPosition floor_;
  bool replaying_;
  core::State state_;
  core::Timers timers_;
  std::optional<CutOffReader> cut_off_;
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

absl::StatusOr<RepairPlan> PlanRepair(const LogAnalysis& found) {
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
  storage::WalkResult log;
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

}  // namespace escrow::repair
