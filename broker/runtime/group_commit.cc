#include "broker/runtime/group_commit.h"

#include <utility>

namespace escrow::runtime {

GroupCommit::GroupCommit(storage::CommitLog& log, Executor& executor, Release release)
    : log_(log), executor_(executor), release_(std::move(release)), durable_(log.tail().end) {
  const storage::LogTail tail = log.tail();
  open_.batch.Reset(tail.end, tail.epoch, tail.next_index);
}

Extent GroupCommit::Add(storage::ItemKind kind, const google::protobuf::MessageLite& item) {
  return open_.batch.Add(kind, item.ByteSizeLong(), [&](char* out) {
    item.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(out));
  });
}

void GroupCommit::ReleaseWhenCommitted(Effect effect) {
  if (!open_.batch.empty()) {
    open_.effects.push_back(std::move(effect));
  } else if (is_writing_) {
    writing_.effects.push_back(std::move(effect));
  } else {
    release_(std::move(effect));
  }
}

void GroupCommit::Write(std::int64_t now_ms) {
  if (is_writing_ || open_.batch.empty()) return;
  is_writing_ = true;
  std::swap(open_, writing_);
  const storage::BatchHeader& header = writing_.batch.header();
  open_.batch.Reset(header.end(), header.epoch, header.index + 1);
  executor_.Submit({.lane = Lane::kLog,
                    .bytes = header.length,
                    .work =
                        [this, now_ms, roll = std::exchange(roll_segment_, false)] {
                          write_result_ = log_.Append(writing_.batch, now_ms, roll);
                        },
                    .then = [this] { OnWritten(); }});
}

void GroupCommit::OnWritten() {
  failure_ = write_result_;
  if (!failure_.ok()) return;
  is_writing_ = false;
  durable_ = writing_.batch.end();
  for (Effect& effect : writing_.effects) release_(std::move(effect));
  writing_.effects.clear();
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

}  // namespace escrow::runtime
