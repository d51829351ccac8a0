#include "broker/runtime/group_commit.h"

#include <algorithm>
#include <utility>

namespace escrow::runtime {

GroupCommit::GroupCommit(storage::CommitLog& log, Executor& executor, bool replicated,
                         Release release)
    : log_(log),
      executor_(executor),
      replicated_(replicated),
      release_(std::move(release)),
      durable_(log.tail().end) {
  const storage::LogTail tail = log.tail();
  open_.batch.Reset(tail.end, tail.epoch, tail.next_index);
}

Extent GroupCommit::Add(storage::ItemKind kind, const google::protobuf::MessageLite& item) {
  return open_.batch.Add(kind, item.ByteSizeLong(), [&](char* out) {
    item.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(out));
  });
}

void GroupCommit::ReleaseWhenCommitted(Effect&& effect) {
  if (!open_.batch.empty() || replicated_) {
    open_.effects.push_back(std::move(effect));
  } else if (is_writing_) {
    writing_.effects.push_back(std::move(effect));
  } else {
    release_(std::move(effect));
  }
}

void GroupCommit::Write(std::int64_t now_ms) {
  if (is_writing_) return;
  if (open_.batch.empty()) {
    if (!open_.effects.empty()) BeginRound(open_.effects);
    return;
  }
  is_writing_ = true;
  std::swap(open_, writing_);
  const storage::BatchHeader& header = writing_.batch.header();
  open_.batch.Reset(header.end(), header.epoch, header.index + 1);
  segment_created_at_ms_ = log_.PlanSegment(now_ms, std::exchange(roll_segment_, false));
  if (replicated_) BeginRound(writing_.effects);
  executor_.Submit(
      {.lane = Lane::kLog,
       .bytes = header.length,
       .work =
           [this] { write_result_ = log_.AppendAsPlanned(writing_.batch, segment_created_at_ms_); },
       .then = [this] { OnWritten(); }});
}

void GroupCommit::OnWritten() {
  failure_ = write_result_;
  if (!failure_.ok()) return;
  is_writing_ = false;
  durable_ = writing_.batch.end();
  if (replicated_) return;
  released_ = committed_ = durable_;
  for (Effect& effect : writing_.effects) release_(std::move(effect));
  writing_.effects.clear();
}

void GroupCommit::BeginRound(std::vector<Effect>& effects) {
  unconfirmed_.push_back({++round_, open_position(), std::exchange(effects, {})});
}

void GroupCommit::Confirm(std::uint64_t round, LogPosition position) {
  committed_ = std::clamp(position, committed_, durable_);
  while (!unconfirmed_.empty() && unconfirmed_.front().number <= round &&
         unconfirmed_.front().end <= committed_) {
    std::vector<Effect> effects = std::move(unconfirmed_.front().effects);
    released_ = unconfirmed_.front().end;
    unconfirmed_.pop_front();
    for (Effect& effect : effects) release_(std::move(effect));
  }
}

void GroupCommit::ReleaseMemory() {
  if (is_writing_ || !open_.batch.empty()) return;
  writing_ = {};
  writing_.batch.ReleaseMemory();
  open_.batch.ReleaseMemory();
  open_.effects.shrink_to_fit();
}

std::optional<absl::string_view> GroupCommit::FindUnsynced(Extent extent) const {
  if (extent.position < durable_) return std::nullopt;
  return (extent.position < open_position() ? writing_ : open_).batch.Find(extent);
}

storage::CopiedBatches GroupCommit::CopyUnsynced() const {
  // A new segment has no salt yet, and any will do: a replica gives the header its own.
  constexpr std::uint32_t kSalt = 0;
  return {durable_, kSalt, writing_.batch.Copy(kSalt), segment_created_at_ms_};
}

}  // namespace escrow::runtime
