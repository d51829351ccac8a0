#include "broker/core/state/held.h"

#include <iterator>

namespace escrow::core {

void Held::Add(MessageId id, const Half& half, const std::string& group) {
  auto& [name, count] = *count_by_group_.try_emplace(group).first;
  ++count;
  by_offset_.emplace(half.half_offset, HeldMessage{id, half, &name});
  by_id_.emplace(id, half.half_offset);
  if (!NextAhead(half)) by_time_.emplace(half.deliver_at_ms, half.half_offset);
  JoinKeyQueue(half, id.transaction);
}

void Held::Remove(std::uint64_t half_offset) {
  const HeldMessage message = by_offset_.extract(half_offset).mapped();
  by_id_.erase(message.id);
  by_time_.erase({message.half.deliver_at_ms, half_offset});
  LeaveKeyQueue(message.half);
  const auto counted = count_by_group_.find(*message.group);
  if (--counted->second == 0) count_by_group_.erase(counted);
}

HeldMessage* Held::Find(std::uint64_t half_offset) {
  const auto found = by_offset_.find(half_offset);
  return found == by_offset_.end() ? nullptr : &found->second;
}

const HeldMessage* Held::Find(std::uint64_t half_offset) const {
  const auto found = by_offset_.find(half_offset);
  return found == by_offset_.end() ? nullptr : &found->second;
}

std::vector<HeldMessage> Held::FindFrom(MessageId first, std::size_t limit) const {
  std::vector<HeldMessage> found;
  for (auto next = by_id_.lower_bound(first);
       next != by_id_.end() && next->first.transaction == first.transaction && found.size() < limit;
       ++next) {
    found.push_back(by_offset_.at(next->second));
  }
  return found;
}

void Held::JoinKeyQueue(const Half& half, TransactionId transaction) {
  if (!half.is_ordered()) return;
  auto place =
      key_queues_.emplace(QueueKey{half.topic, half.key, half.half_offset}, transaction).first;
  if (IsInQueueOf(++place, half))
    by_time_.erase(std::pair(std::int64_t{0}, std::get<std::uint64_t>(place->first)));
}

void Held::LeaveKeyQueue(const Half& half) {
  if (!half.is_ordered()) return;
  key_queues_.erase({half.topic, half.key, half.half_offset});
  const std::optional<Place> first = FirstOfKey(half);
  if (first && by_offset_.contains(first->half_offset)) by_time_.emplace(0, first->half_offset);
}

bool Held::IsInQueueOf(KeyQueues::const_iterator place, const Half& half) const {
  return half.is_ordered() && place != key_queues_.end() &&
         std::get<TopicId>(place->first) == half.topic &&
         std::get<OrderingKey>(place->first) == half.key;
}

std::optional<Held::Place> Held::FirstOfKey(const Half& half) const {
  const auto first = key_queues_.lower_bound({half.topic, half.key, 0});
  if (!IsInQueueOf(first, half)) return std::nullopt;
  return Place{std::get<std::uint64_t>(first->first), first->second};
}

std::optional<Held::Place> Held::NextAhead(const Half& half) const {
  auto ahead = key_queues_.lower_bound({half.topic, half.key, half.half_offset});
  if (ahead == key_queues_.begin() || !IsInQueueOf(--ahead, half)) return std::nullopt;
  return Place{std::get<std::uint64_t>(ahead->first), ahead->second};
}

std::size_t Held::CountBehind(const Half& half, std::size_t limit) const {
  std::size_t count = 0;
  auto behind = key_queues_.upper_bound({half.topic, half.key, half.half_offset});
  for (std::size_t seen = 0; seen < limit && IsInQueueOf(behind, half); ++seen, ++behind) {
    if (by_offset_.contains(std::get<std::uint64_t>(behind->first))) ++count;
  }
  return count;
}

std::optional<std::int64_t> Held::NextDue() const {
  return by_time_.empty() ? std::nullopt : std::optional(by_time_.begin()->first);
}

std::vector<const HeldMessage*> Held::DueAt(std::int64_t now_ms, std::size_t limit) const {
  std::vector<const HeldMessage*> due;
  for (const auto& [at_ms, half_offset] : by_time_) {
    if (at_ms > now_ms || due.size() == limit) break;
    due.push_back(&by_offset_.at(half_offset));
  }
  return due;
}

}  // namespace escrow::core
