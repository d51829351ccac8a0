#include "broker/core/queues/offsets.h"

#include <algorithm>
#include <map>

#include "broker/core/delivery/expiry.h"

namespace escrow::core {
namespace {

// Counts the messages of queues for one command. Each queue may begin elsewhere, so all together
// look through only so much of the index, and the rest are estimated.
class QueueCounter {
 public:
  QueueCounter(QueueViews& views, const Topic& topic, const RunSet& expired)
      : views_(views), topic_(topic), expired_(expired) {}

  Refusal Count(std::uint32_t queue, std::uint64_t from, std::uint64_t to, std::uint64_t& count) {
    constexpr std::size_t kStretches = 4;
    stretches_.insert(from / limits::kExaminedPerPage);
    if (stretches_.size() <= kStretches)
      return views_.Count(topic_, queue, from, to, expired_, count);
    count = (to - from) / topic_.read_queues;
    return kAccepted;
  }

 private:
  QueueViews& views_;
  const Topic& topic_;
  const RunSet& expired_;
  absl::btree_set<std::uint64_t> stretches_;
};

std::vector<std::uint64_t> OffsetsOf(const Subscription& subscription) {
  std::vector<std::uint64_t> offsets(subscription.topic->read_queues);
  for (std::uint32_t queue = 0; queue < offsets.size(); ++queue)
    offsets[queue] = subscription.ProgressOf(queue).offset;
  return offsets;
}

}  // namespace

Refusal QueueOffsets::Commit(const v1::QueueOffsetsRequest& request, Call& call) {
  std::shared_ptr<const Filter> filter;
  ESCROW_RETURN_IF_REFUSED(Filter::Parse(request.filter(), filter));
  const Subscription* subscription = nullptr;
  ESCROW_RETURN_IF_REFUSED(
      subscriber_.Subscribe(request.group(), request.topic(), {}, /*by_queue=*/true, subscription));
  if (request.has_filter())
    recent_filters_.NoteFilterUse(*subscription, Filter::TextOf(filter.get()), Millis(0));
  const Topic& topic = *subscription->topic;
  std::vector<std::uint64_t> offsets = OffsetsOf(*subscription);

  records::Record record;
  records::QueuesChanged& changed = *record.mutable_queues_changed() =
      UnchangedQueues(*subscription);
  QueueCounter counter(views_, topic, subscription->expired_ahead);
  for (const auto& [queue, offset] : std::map(request.commits().begin(), request.commits().end())) {
    ESCROW_RETURN_IF_REFUSED(ValidateQueue(topic, queue));
    // In both cases the consumer's offset is from before a change that it has yet to learn of.
    if (state_.paused.rewound() || subscription->AwaitsResume(queue) || offset <= offsets[queue])
      continue;
    if (offset > topic.next_offset) {
      return Refuse(v1::Error::INVALID_ARGUMENT, "offset ", offset, " is past the end of topic ",
                    topic.name, "; use at most ", topic.next_offset);
    }
    std::uint64_t acked = 0;
    ESCROW_RETURN_IF_REFUSED(
        counter.Count(queue, std::exchange(offsets[queue], offset), offset, acked));
    changed.set_acked(changed.acked() + acked);
    records::QueuesChanged::Queue& moved = *changed.add_queues();
    moved.set_queue(queue);
    moved.set_offset(offset);
  }
  ESCROW_RETURN_IF_REFUSED(Advance(*subscription, offsets, changed));
  std::uint64_t& unseen = timers_.delivery.Of(*subscription).skipped_uncommitted;
  changed.set_acked_unseen(std::min(unseen, changed.acked()));
  unseen -= changed.acked_unseen();
  if (!changed.queues().empty() || changed.next_offset() > subscription->next_offset)
    writer_.Write(record);

  for (std::uint32_t queue = 0; queue < topic.read_queues; ++queue) {
    call.reply.mutable_queue_offsets()->add_offsets(subscription->ProgressOf(queue).offset);
  }
  return kAccepted;
}

// A queue without messages holds nothing back, though nobody commits it.
Refusal QueueOffsets::Advance(const Subscription& subscription,
                              std::span<const std::uint64_t> offsets,
                              records::QueuesChanged& changed) {
  constexpr std::size_t kEntriesPerRead = 256;
  const Topic& topic = *subscription.topic;
  const RunSet& expired = subscription.expired_ahead;
  const auto [lowest, highest] = std::ranges::minmax(offsets);
  std::uint64_t next = lowest;
  // Few are read at first, since the very first is often unfinished.
  for (std::size_t limit = 1; next < highest && next - lowest < limits::kExaminedPerPage;
       limit = kEntriesPerRead) {
    const auto entries = history_.ReadTopic(topic, next, highest, limit);
    if (!entries.ok()) return RefuseUnreadable(entries.status());
    const auto owed = std::ranges::find_if(*entries, [&](const TopicEntry& entry) {
      return entry.offset >= offsets[QueueOf(topic, entry)] && !expired.Contains(entry.offset);
    });
    if (owed != entries->end()) {
      next = owed->offset;
      break;
    }
    next = entries->size() < limit ? highest : entries->back().offset + 1;
  }
  next = expired.NextAbsent(next);
  const std::uint64_t acked = changed.acked_ahead() + changed.acked();
  const std::uint64_t passed = next - changed.next_offset() - expired.CountBefore(next);
  changed.set_acked_ahead(
      std::min(acked - std::min(acked, passed), std::max(highest, next) - next));
  changed.set_next_offset(next);
  return kAccepted;
}

void QueueOffsets::CountExpired(const Subscription& subscription, std::vector<TopicEntry> entries) {
  if (entries.empty() || !HasRoomToExpireAhead(state_, config_, subscription)) return;
  Expire(writer_, subscription, std::move(entries));
  CatchUp(subscription);
}

bool QueueOffsets::CatchUp(const Subscription& subscription) {
  records::Record record;
  records::QueuesChanged& changed = *record.mutable_queues_changed() =
      UnchangedQueues(subscription);
  if (Advance(subscription, OffsetsOf(subscription), changed) ||
      changed.next_offset() == subscription.next_offset) {
    return false;
  }
  writer_.Write(record);
  return true;
}

bool QueueOffsets::TryResume(const Subscription& subscription, std::uint32_t queue,
                             std::uint64_t offset) {
  if (offset < subscription.seeked_to || offset > subscription.ProgressOf(queue).offset)
    return false;
  records::Record record;
  records::QueuesChanged::Queue& resumed =
      *(*record.mutable_queues_changed() = UnchangedQueues(subscription)).add_queues();
  resumed.set_queue(queue);
  resumed.set_resumed(true);
  writer_.Write(record);
  return true;
}

void QueueOffsets::NoteReadByQueue(const Topic& topic) {
  if (topic.is_read_by_queue) return;
  records::Record record;
  record.mutable_queues_set()->set_topic(Raw(topic.id));
  record.mutable_queues_set()->set_read_by_queue(true);
  writer_.Write(record);
}

void QueueOffsets::CountSkipped(const Subscription& subscription, std::uint32_t queue,
                                const Filter& filter, std::span<const std::uint64_t> offsets) {
  const QueueProgress progress = subscription.ProgressOf(queue);
  const auto count = static_cast<std::uint32_t>(
      offsets.end() -
      std::ranges::lower_bound(offsets, std::max(progress.offset, progress.skipped_until)));
  if (count == 0) return;
  records::Record record;
  records::QueuesChanged& changed = *record.mutable_queues_changed() =
      UnchangedQueues(subscription);
  changed.set_skipped(count);
  // Only a filter that the group remembers skips anything.
  changed.set_filter(
      static_cast<std::uint32_t>(*FindFilter(subscription, Filter::TextOf(&filter))));
  records::QueuesChanged::Queue& passed = *changed.add_queues();
  passed.set_queue(queue);
  passed.set_skipped_until(offsets.back() + 1);
  writer_.Write(record);
  timers_.delivery.Of(subscription).skipped_uncommitted += count;
}

Refusal QueueOffsets::Lock(const v1::LockQueuesRequest& request, Call& call) {
  if (request.client_id().empty())
    return Refuse(v1::Error::INVALID_ARGUMENT, "a lock needs the client's id");
  ESCROW_RETURN_IF_REFUSED(
      ValidateLength("the client's id", request.client_id(), limits::kClientId));
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of queues", request.queues_size(), limits::kQueues));
  const Subscription* subscription = nullptr;
  ESCROW_RETURN_IF_REFUSED(
      subscriber_.Subscribe(request.group(), request.topic(), {}, /*by_queue=*/true, subscription));
  for (const std::uint32_t queue : request.queues())
    ESCROW_RETURN_IF_REFUSED(ValidateQueue(*subscription->topic, queue));

  const std::uint64_t client = Raw(HashOrderingKey(request.client_id()));
  const std::uint64_t wanted = request.unlock() ? 0 : client;
  v1::LockQueuesResponse& response = *call.reply.mutable_lock_queues();
  records::Record record;
  records::QueuesChanged& changed = *record.mutable_queues_changed() =
      UnchangedQueues(*subscription);
  for (const std::uint32_t queue : request.queues()) {
    const std::uint64_t holder = subscription->ProgressOf(queue).locked_by;
    Deadline& until = timers_.delivery.Of(*subscription).locked_until[queue];
    if (holder != client && (request.unlock() || (holder != 0 && until > now_.steady))) continue;
    until = now_.steady + limits::kQueueLock;
    if (!request.unlock()) response.add_queues(queue);
    if (holder == wanted) continue;
    records::QueuesChanged::Queue& locked = *changed.add_queues();
    locked.set_queue(queue);
    locked.set_locked_by(wanted);
  }
  if (!changed.queues().empty()) writer_.Write(record);
  return kAccepted;
}

Refusal QueueOffsets::GetQueues(const v1::GetQueuesRequest& request, Call& call) {
  const Topic* topic = state_.topics.Find(request.topic());
  if (topic == nullptr || topic->hidden()) return RefuseUnknownTopic(request.topic());
  const Subscription* subscription = state_.subscriptions.Find(request.group(), request.topic());
  if (subscription == nullptr && !request.group().empty())
    return RefuseUnknownGroup(request.group(), request.topic());

  v1::GetQueuesResponse& response = *call.reply.mutable_get_queues();
  response.set_first_offset(topic->first_offset);
  response.set_end_offset(topic->next_offset);
  const RunSet none;
  QueueCounter counter(views_, *topic,
                       subscription != nullptr ? subscription->expired_ahead : none);
  for (std::uint32_t queue = 0; queue < topic->read_queues; ++queue) {
    std::uint64_t offset = topic->first_offset;
    if (subscription != nullptr)
      offset = subscription->by_queue ? subscription->ProgressOf(queue).offset
                                      : subscription->NextOwed(0);
    std::uint64_t count = 0;
    ESCROW_RETURN_IF_REFUSED(counter.Count(queue, offset, topic->next_offset, count));
    v1::GetQueuesResponse::Queue& described = *response.add_queues();
    described.set_offset(offset);
    described.set_messages(count);
  }
  return kAccepted;
}

}  // namespace escrow::core
