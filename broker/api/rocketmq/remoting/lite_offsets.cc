#include "broker/api/rocketmq/remoting/lite_offsets.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace escrow::api::rocketmq::remoting {

namespace {

constexpr std::size_t kMaxFollowedQueues = 200'000;

}  // namespace

void LiteOffsets::OnQueried(const GroupQueue& place, std::uint64_t offset) {
  Queue* queue = Find(place);
  if (queue == nullptr) return;
  queue->committed = offset;
  queue->stale_up_to = 0;
}

std::optional<std::uint64_t> LiteOffsets::OnSkipped(const GroupQueue& place, std::uint64_t from,
                                                    std::uint64_t to) {
  Queue* queue = Find(place);
  if (queue == nullptr) return std::nullopt;
  if (from != queue->skipped_to) queue->skipped_from = from;
  queue->skipped_to = to;
  if (queue->committed < queue->skipped_from || queue->committed >= to) return std::nullopt;
  return queue->committed = to;
}

void LiteOffsets::OnMoved(const GroupQueue& place, std::uint64_t from, std::uint64_t to) {
  Queue* queue = Find(place);
  if (queue == nullptr) return;
  *queue = {.committed = to,
            .stale_up_to = std::max(queue->stale_up_to, to < from ? from : 0),
            .latest = queue->latest};
}

std::uint64_t LiteOffsets::Correct(const GroupQueue& place, std::uint64_t offset) {
  Queue* queue = Find(place);
  if (queue == nullptr) return offset;
  const bool is_lower = offset < std::exchange(queue->latest, offset);
  if (is_lower || offset > queue->stale_up_to) queue->stale_up_to = 0;
  if (queue->stale_up_to > 0) return 0;
  if (offset >= queue->skipped_from) offset = std::max(offset, queue->skipped_to);
  queue->committed = std::max(queue->committed, offset);
  return offset;
}

LiteOffsets::Queue* LiteOffsets::Find(const GroupQueue& place) {
  const std::uint64_t key = absl::HashOf(place.group, place.topic, place.queue);
  if (const auto found = queues_.find(key); found != queues_.end()) return &found->second;
  if (door_.lite_queues == kMaxFollowedQueues) return nullptr;
  ++door_.lite_queues;
  return &queues_[key];
}

}  // namespace escrow::api::rocketmq::remoting
