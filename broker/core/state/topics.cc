#include "broker/core/state/topics.h"

#include <glog/logging.h>

#include <algorithm>

namespace escrow::core {

void Topic::NoteReadByEnded(std::uint64_t first, std::uint64_t end) {
  constexpr std::size_t kStretches = 16;
  if (first >= end) return;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> kept;
  for (const auto& [other_first, other_end] : read_by_ended) {
    if (other_first <= end && first <= other_end) {
      first = std::min(first, other_first);
      end = std::max(end, other_end);
    } else if (other_end > first_offset) {
      kept.emplace_back(other_first, other_end);
    }
  }
  if (kept.size() == kStretches) {
    kept.erase(std::ranges::min_element(
        kept, {}, [](const auto& stretch) { return stretch.second - stretch.first; }));
  }
  kept.emplace_back(first, end);
  read_by_ended = std::move(kept);
}

bool Topic::IsUnread(std::uint64_t offset) const {
  return subscriptions.empty() && std::ranges::none_of(read_by_ended, [&](const auto& stretch) {
           return stretch.first <= offset && offset < stretch.second;
         });
}

Topics::Topics() {
  Add({.id = kHalfTopic, .name = std::string(kHalfTopicName)});
  Add({.id = kOpTopic, .name = std::string(kOpTopicName)});
  Add({.id = kRedriveTopic, .name = std::string(kRedriveTopicName)});
}

Topic& Topics::Add(Topic topic) {
  if (!topic.hidden()) next_id = std::max(next_id, TopicId{Raw(topic.id) + 1});
  Topic& added = by_id_[topic.id];
  added = std::move(topic);
  if (added.has_retries()) added.queues = added.read_queues = 1;
  by_name_[added.name] = &added;
  deleted.erase(added.name);
  return added;
}

const Topic* Topics::Find(absl::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

void Topics::Remove(TopicId id) {
  const Topic& topic = Get(id);
  if (topic.is_read_by_queue && topic.next_offset > 0) {
    if (deleted.size() >= limits::kDeletedTopics) {
      deleted.erase(
          std::min_element(deleted.begin(), deleted.end(),
                           [](const auto& a, const auto& b) { return a.second.id < b.second.id; }));
    }
    deleted[topic.name] = {id, topic.next_offset};
  }
  by_name_.erase(topic.name);
  by_id_.erase(id);
}

Topic Topics::Draft(const std::string& name) const {
  const auto found = deleted.find(name);
  const std::uint64_t start = found == deleted.end() ? 0 : found->second.next_offset;
  return {.name = name, .first_offset = start, .gapless_from = start, .next_offset = start};
}

const Topic* Topics::Find(TopicId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

Topic& Topics::Get(TopicId id) {
  const auto found = by_id_.find(id);
  CHECK(found != by_id_.end()) << "no topic has the id " << Raw(id);
  return found->second;
}

std::string Topics::NameOf(TopicId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? "(deleted)" : found->second.name;
}

void Topics::Extend(TopicId id, std::uint64_t offset) {
  Topic& topic = Get(id);
  CHECK_EQ(offset, topic.next_offset) << "on " << topic.name;
  ++topic.next_offset;
}

}  // namespace escrow::core
