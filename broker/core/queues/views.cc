#include "broker/core/queues/views.h"

#include <algorithm>

namespace escrow::core {

namespace {

// About 32 MiB, and twice that where each queue has one entry on a page.
constexpr std::size_t kCachedPages = 512;

std::uint64_t EndOfPage(std::uint64_t offset) {
  return ((offset / QueueViews::kOffsetsPerPage) + 1) * QueueViews::kOffsetsPerPage;
}

}  // namespace

Refusal QueueViews::Take(const Topic& topic, std::uint32_t queue, ReplyBudget budget,
                         absl::FunctionRef<bool(const TopicEntry&)> leaves_out,
                         std::uint64_t& offset, std::vector<TopicEntry>& taken) {
  offset = std::max(offset, topic.first_offset);
  const std::uint64_t end = std::min(topic.next_offset, offset + limits::kExaminedPerPage);
  while (offset < end) {
    std::span<const TopicEntry> entries;
    ESCROW_RETURN_IF_REFUSED(Read(topic, queue, offset, entries));
    for (const TopicEntry& entry : entries) {
      if (leaves_out(entry)) continue;
      if (!budget.Take(entry.item)) {
        offset = entry.offset;
        return kAccepted;
      }
      taken.push_back(entry);
    }
    offset = std::min(EndOfPage(offset), topic.next_offset);
  }
  return kAccepted;
}

Refusal QueueViews::Count(const Topic& topic, std::uint32_t queue, std::uint64_t from,
                          std::uint64_t to, const RunSet& expired, std::uint64_t& count) {
  const std::uint64_t end = std::min(to, from + limits::kExaminedPerPage);
  count = 0;
  for (std::uint64_t offset = from; offset < end; offset = EndOfPage(offset)) {
    std::span<const TopicEntry> entries;
    ESCROW_RETURN_IF_REFUSED(Read(topic, queue, offset, entries));
    entries = {entries.begin(), std::ranges::lower_bound(entries, end, {}, &TopicEntry::offset)};
    count += entries.size();
    if (expired.size() == 0) continue;
    count -= std::ranges::count_if(
        entries, [&](const TopicEntry& entry) { return expired.Contains(entry.offset); });
  }
  if (end < to) count = count * (to - from) / (end - from);
  return kAccepted;
}

Refusal QueueViews::FindGrown(const Topic& topic, std::uint64_t from,
                              absl::btree_set<std::uint32_t>& queues) {
  for (std::uint64_t offset = from; offset < topic.next_offset;) {
    const Page* page = nullptr;
    ESCROW_RETURN_IF_REFUSED(Load(topic, offset, page));
    for (; offset < page->until; ++offset)
      queues.insert(page->queue_of_offset[offset % kOffsetsPerPage]);
  }
  return kAccepted;
}

Refusal QueueViews::Load(const Topic& topic, std::uint64_t from, const Page*& loaded) {
  if (std::exchange(floor_, state_.floor) != state_.floor) {
    pages_.clear();
    oldest_first_.clear();
  }
  const PageId id(topic.id, from / kOffsetsPerPage);
  const auto [found, is_new] = pages_.try_emplace(id, Page{.until = id.second * kOffsetsPerPage});
  Page& page = found->second;
  if (is_new) oldest_first_.push_back(id);
  if (oldest_first_.size() > kCachedPages) {
    pages_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }

  if (const std::uint64_t end = std::min(EndOfPage(from), topic.next_offset); page.until < end) {
    const auto added = history_.ReadTopic(topic, page.until, end, kOffsetsPerPage);
    if (!added.ok()) return RefuseUnreadable(added.status());
    for (const TopicEntry& entry : *added) {
      const std::uint32_t queue = QueueOf(topic, entry);
      page.by_queue[queue].push_back(entry);
      page.queue_of_offset[entry.offset % kOffsetsPerPage] = static_cast<std::uint16_t>(queue);
    }
    page.until = end;
  }
  loaded = &page;
  return kAccepted;
}

Refusal QueueViews::Read(const Topic& topic, std::uint32_t queue, std::uint64_t from,
                         std::span<const TopicEntry>& entries) {
  const Page* page = nullptr;
  ESCROW_RETURN_IF_REFUSED(Load(topic, from, page));
  const auto own = page->by_queue.find(queue);
  entries = {};
  if (own == page->by_queue.end()) return kAccepted;
  entries = {std::ranges::lower_bound(own->second, from, {}, &TopicEntry::offset),
             own->second.end()};
  return kAccepted;
}

Refusal ValidateQueue(const Topic& topic, std::uint32_t queue) {
  if (queue < topic.read_queues) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, "topic ", topic.name, " has no queue ", queue,
                "; its last is ", topic.read_queues - 1);
}

}  // namespace escrow::core
