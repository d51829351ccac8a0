#include "broker/core/queues/pulls.h"

#include <algorithm>

#include "broker/core/access/authorize.h"
#include "broker/core/delivery/expiry.h"

namespace escrow::core {

namespace {

// With its request, and its places in the maps.
constexpr std::size_t kBytesPerQueuePull = kKiB;
// Of the messages that one filter job tries.
constexpr std::uint32_t kTriedPerJob = 256;
constexpr std::size_t kBytesPerTried = 16;
// Even a pull that does not wait has this long for its filter job.
constexpr Millis kTimeToFilter = std::chrono::seconds(1);

std::pair<SubscriptionId, std::uint64_t> FiltersOf(const Subscription* subscription) {
  return subscription != nullptr ? std::pair(subscription->id, subscription->filters_version)
                                 : std::pair(SubscriptionId{}, std::uint64_t{0});
}

bool MayGetSmallReply(const Sessions& sessions, SessionId session, const TopicEntry& first) {
  return sessions.HasRoomForSmallReply(session) && first.item.size <= limits::kSmallReply;
}

void NoteUnclaimed(SubscriptionTimers& timers, std::uint32_t queue, bool is_unclaimed) {
  is_unclaimed ? void(timers.unclaimed_queues.insert(queue))
               : void(timers.unclaimed_queues.erase(queue));
}

v1::Error RefuseToPassOver(const Subscription& subscription, const Filter& own,
                           std::uint64_t offset, bool keeps_unmatched) {
  std::string others;
  for (const v1::Filter& other :
       OtherFilters(subscription, FindFilter(subscription, Filter::TextOf(&own))))
    absl::StrAppend(&others, others.empty() ? "" : ", ", Quote(ExpressionOf(other)));
  return Refuse(v1::Error::INVALID_FILTER, "this subscription would drop offset ", offset,
                " of topic ", subscription.topic->name,
                keeps_unmatched
                    ? absl::StrCat(", and group ", subscription.group,
                                   " is set to keep unmatched messages; widen the subscription")
                    : absl::StrCat(", which another recent one of group ", subscription.group,
                                   " wants (", others,
                                   "); give all of its consumers one subscription, or end the old "
                                   "one with `escrowctl group forget-filter`"));
}

}  // namespace

Refusal QueuePulls::Pull(const v1::PullQueueRequest& request, Call& call) {
  Waiter waiter;
  ESCROW_RETURN_IF_REFUSED(Admit(request, waiter));
  waiter.request = request;
  waiter.request.clear_filter();
  waiter.request.DiscardUnknownFields();
  budget_.Add(waiter.bytes);

  const Topic& topic = state_.topics.Get(waiter.topic);
  const Millis wait =
      std::max(Millis(request.wait_ms()), waiter.filter ? kTimeToFilter : Millis(0));
  const Ticket ticket = waits_.Add(call, now_.steady + wait, std::move(waiter));
  WatchedTopic& watched =
      topics_.try_emplace(topic.id, WatchedTopic{topic.next_offset}).first->second;
  watched.by_queue.emplace(request.queue(), ticket);
  if (!request.broadcast()) watched.by_group[request.group()].insert(ticket);
  timers_.delivery.Watch(topic.id, true);
  Serve(ticket);
  return kAccepted;
}

Refusal QueuePulls::Admit(const v1::PullQueueRequest& request, Waiter& waiter) {
  ESCROW_RETURN_IF_REFUSED(ReplyBudget::Validate(request.max_messages(), request.max_bytes()));
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the wait", request.wait_ms(), limits::kPullWait));
  if (pressure_.draining) return Refuse(v1::Error::RETRY_LATER, "the broker is shutting down");
  ESCROW_RETURN_IF_REFUSED(Filter::Parse(request.filter(), waiter.filter));
  const std::size_t filter_bytes = waiter.filter ? waiter.filter->SpaceUsed() : 0;
  waiter.bytes =
      kBytesPerQueuePull + filter_bytes + (waiter.filter ? kTriedPerJob * kBytesPerTried : 0);
  if (request.wait_ms() > 0 || waiter.filter)
    ESCROW_RETURN_IF_REFUSED(budget_.CheckRoom(waiter.bytes, filter_bytes));

  const Subscription* subscription = nullptr;
  if (request.broadcast()) {
    ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", request.group()));
    ESCROW_RETURN_IF_REFUSED(subscriber_.OpenTopic(request.topic()));
  } else {
    ESCROW_RETURN_IF_REFUSED(subscriber_.Subscribe(request.group(), request.topic(), {},
                                                   /*by_queue=*/true, subscription));
  }
  const Topic& topic = *state_.topics.Find(request.topic());
  ESCROW_RETURN_IF_REFUSED(ValidateQueue(topic, request.queue()));
  waiter.topic = topic.id;
  offsets_.NoteReadByQueue(topic);
  if (subscription != nullptr)
    recent_filters_.NoteFilterUse(*subscription, Filter::TextOf(waiter.filter.get()),
                                  Millis(request.wait_ms()));
  return kAccepted;
}

void QueuePulls::Serve(Ticket ticket) {
  auto& [session, request_id, waiter] = waits_.all().at(ticket);
  if (waiter.is_filtering) return;
  Call call = sessions_.StartCall(session, request_id);
  Next next = Next::kReply;
  Refusal refusal = Fill(ticket, waiter, call, next);
  if (refusal || next == Next::kReply ||
      (next == Next::kWaitForMessages && waiter.request.wait_ms() == 0)) {
    return Finish(ticket, std::move(call), std::move(refusal));
  }
  if (next == Next::kWaitForRoom) blocked_.insert(ticket);
}

Refusal QueuePulls::Fill(Ticket ticket, Waiter& waiter, Call& call, Next& next) {
  v1::PullQueueRequest& request = waiter.request;
  v1::PullQueueResponse& response = *call.reply.mutable_pull_queue();
  const Topic* topic = state_.topics.Find(waiter.topic);
  const Subscription* subscription =
      request.broadcast() ? nullptr : state_.subscriptions.Find(request.group(), request.topic());
  if (topic == nullptr) return RefuseUnknownTopic(request.topic());
  if (!request.broadcast() && (subscription == nullptr || !subscription->by_queue))
    return RefuseUnknownGroup(request.group(), request.topic());
  // While the pull waited, its group may have begun to read a topic that its key may not.
  if (topic->has_retries() && call.caller.principal != nullptr) {
    ESCROW_RETURN_IF_REFUSED(Authorizer(state_, history_, call.caller.principal)
                                 .MayConsume(topic->name, request.group()));
  }
  next = Next::kWaitForMessages;
  if (state_.IsDeliveryPaused(request.group())) return kAccepted;
  next = Next::kReply;
  response.set_moved(IsMoved(*topic, subscription, waiter));
  if (response.moved()) return kAccepted;

  // While others leave their replies unread, a client that has read its own still gets small
  // messages.
  const bool is_congested = sessions_.IsCongested(call.session);
  const ReplyBudget budget(request.max_messages(),
                           is_congested ? limits::kSmallReply : request.max_bytes());
  std::vector<TopicEntry> entries;
  std::uint64_t end = request.offset();
  ESCROW_RETURN_IF_REFUSED(TakeUnexpired(
      *topic, subscription, request.queue(),
      budget.AtMost(waiter.filter ? kTriedPerJob : limits::kPullMessages), end, entries));
  const bool needs_job = waiter.filter && !entries.empty() &&
                         (waiter.wanted.empty() || waiter.tried.front() != entries.front().offset ||
                          waiter.tried_under != FiltersOf(subscription));
  if (is_congested && !entries.empty() &&
      !MayGetSmallReply(sessions_, call.session, entries.front())) {
    next = Next::kWaitForRoom;
    return kAccepted;
  }
  if (needs_job) {
    next = Next::kWaitForFilter;
    StartFilterJob(ticket, subscription, waiter, entries);
    return kAccepted;
  }
  const bool passes_over = waiter.filter && !entries.empty();
  Refusal unclaimed = passes_over ? KeepWanted(subscription, waiter, entries, end) : kAccepted;
  if (subscription != nullptr)
    NoteUnclaimed(timers_.delivery.Of(*subscription), request.queue(), unclaimed.has_value());
  if (unclaimed) return unclaimed;

  request.set_offset(end);
  for (const TopicEntry& entry : entries)
    AddDelivery(state_.topics, entry, *response.mutable_deliveries(), call);
  // One that has passed over messages ends, so that its consumer can commit past them.
  waiter.is_caught_up = entries.empty() && !passes_over && end == topic->next_offset;
  if (waiter.is_caught_up) next = Next::kWaitForMessages;
  return kAccepted;
}

Refusal QueuePulls::TakeUnexpired(const Topic& topic, const Subscription* subscription,
                                  std::uint32_t queue, ReplyBudget budget, std::uint64_t& offset,
                                  std::vector<TopicEntry>& taken) {
  std::vector<TopicEntry> uncounted;
  const auto has_expired = [&](const TopicEntry& entry) {
    if (subscription == nullptr) return entry.HasExpired(now_.wall_ms);
    if (!HasExpiredFor(*subscription, entry, now_.wall_ms)) return false;
    if (IsUnfinished(*subscription, entry)) uncounted.push_back(entry);
    return true;
  };
  ESCROW_RETURN_IF_REFUSED(views_.Take(topic, queue, budget, has_expired, offset, taken));
  if (subscription != nullptr) offsets_.CountExpired(*subscription, std::move(uncounted));
  return kAccepted;
}

bool QueuePulls::IsMoved(const Topic& topic, const Subscription* subscription, Waiter& waiter) {
  const std::uint32_t queue = waiter.request.queue();
  const std::uint64_t offset = waiter.request.offset();
  const bool is_moved = subscription != nullptr && subscription->AwaitsResume(queue)
                            ? !offsets_.TryResume(*subscription, queue, offset)
                            : offset > topic.next_offset;
  if (is_moved)
    waiter.request.set_offset(subscription != nullptr ? subscription->ProgressOf(queue).offset
                                                      : topic.next_offset);
  return is_moved;
}

Refusal QueuePulls::KeepWanted(const Subscription* subscription, Waiter& waiter,
                               std::vector<TopicEntry>& entries, std::uint64_t& end) {
  const bool keeps_unmatched =
      subscription != nullptr && state_.SettingsOf(subscription->group).keep_unmatched();
  const std::vector<WantedBy> wanted = std::exchange(waiter.wanted, {});
  std::size_t kept = 0;
  std::vector<std::uint64_t> skipped;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const bool was_tried = i < wanted.size() && waiter.tried[i] == entries[i].offset;
    if (was_tried && wanted[i] == WantedBy::kPull) {
      entries[kept++] = entries[i];
    } else if (!was_tried || wanted[i] == WantedBy::kOtherFilter || keeps_unmatched) {
      if (i == 0)
        return RefuseToPassOver(*subscription, *waiter.filter, entries[i].offset, keeps_unmatched);
      end = entries[i].offset;
      break;
    } else {
      skipped.push_back(entries[i].offset);
    }
  }
  entries.resize(kept);
  // A scarce disk is kept for commits.
  if (subscription != nullptr && pressure_.disk_room == DiskRoom::kEnough)
    offsets_.CountSkipped(*subscription, waiter.request.queue(), *waiter.filter, skipped);
  return kAccepted;
}

void QueuePulls::StartFilterJob(Ticket ticket, const Subscription* subscription, Waiter& waiter,
                                const std::vector<TopicEntry>& entries) {
  if (!budget_.may_start_job()) return void(awaiting_job_.insert(ticket));
  FilterJob job{.ticket = ticket | kQueueTicketBit, .filter = waiter.filter};
  waiter.tried.clear();
  for (const TopicEntry& entry : entries) {
    waiter.tried.push_back(entry.offset);
    job.bodies.push_back(entry.item);
  }
  if (subscription != nullptr) {
    job.others =
        OtherFilters(*subscription, FindFilter(*subscription, Filter::TextOf(waiter.filter.get())));
  }
  waiter.tried_under = FiltersOf(subscription);
  waiter.is_filtering = true;
  budget_.OnJobStarted();
  journal_.StartFilterJob(std::move(job));
}

void QueuePulls::OnFiltered(std::uint64_t ticket, const std::vector<WantedBy>& wanted) {
  const auto found = waits_.all().find(ticket & ~kQueueTicketBit);
  if (found == waits_.all().end()) return;
  found->second.request.is_filtering = false;
  found->second.request.wanted = wanted;
  woken_.insert(found->first);
}

void QueuePulls::StartFilterJobs() {
  while (budget_.may_start_job() && !awaiting_job_.empty())
    Serve(awaiting_job_.extract(awaiting_job_.begin()).value());
}

void QueuePulls::Tick() {
  StartFilterJobs();
  for (const TopicId topic : timers_.delivery.TakeWatchedGrown()) WakeQueues(topic);
  if (std::exchange(reliefs_, sessions_.reliefs()) != sessions_.reliefs()) woken_.merge(blocked_);
  while (!woken_.empty()) Serve(woken_.extract(woken_.begin()).value());
  while (waits_.NextTimeout() <= now_.steady) End(waits_.timeouts().begin()->second);
}

Deadline QueuePulls::NextDeadline() const { return waits_.NextTimeout(); }

// Only the pulls of the queues that have got something are looked at.
void QueuePulls::WakeQueues(TopicId id) {
  const auto watched = topics_.find(id);
  const Topic* topic = state_.topics.Find(id);
  if (watched == topics_.end() || topic == nullptr) return;
  auto& [seen_until, by_queue, by_group] = watched->second;
  absl::btree_set<std::uint32_t> queues;
  if (views_.FindGrown(*topic, seen_until, queues)) return WakeAll();
  for (const std::uint32_t queue : queues) {
    for (auto next = by_queue.lower_bound({queue, 0});
         next != by_queue.end() && next->first == queue; ++next)
      Wake(next->second);
  }
  seen_until = topic->next_offset;
}

void QueuePulls::Wake(Ticket ticket) {
  Waiter& waiter = waits_.all().at(ticket).request;
  if (std::exchange(waiter.is_caught_up, false)) {
    waiter.request.set_offset(
        std::max(waiter.request.offset(), topics_.at(waiter.topic).seen_until));
  }
  woken_.insert(ticket);
}

void QueuePulls::WakeAll() {
  for (const auto& [ticket, wait] : waits_.all()) Wake(ticket);
}

void QueuePulls::EndWaits(SessionId session, std::optional<std::uint64_t> request_id) {
  for (const Ticket ticket : waits_.OfSession(session, request_id)) End(ticket);
}

void QueuePulls::EndAllWaits() {
  while (!waits_.all().empty()) End(waits_.all().begin()->first);
}

void QueuePulls::End(Ticket ticket) {
  Wake(ticket);
  const auto& wait = waits_.all().at(ticket);
  Finish(ticket, sessions_.StartCall(wait.session, wait.request_id), kAccepted);
}

void QueuePulls::Finish(Ticket ticket, Call call, Refusal refusal) {
  const Waiter waiter = waits_.Take(ticket).request;
  budget_.Remove(waiter.bytes);
  woken_.erase(ticket);
  blocked_.erase(ticket);
  awaiting_job_.erase(ticket);
  auto& [seen_until, by_queue, by_group] = topics_.at(waiter.topic);
  if (const auto own = by_group.find(waiter.request.group()); own != by_group.end()) {
    own->second.erase(ticket);
    if (own->second.empty()) by_group.erase(own);
  }
  by_queue.erase({waiter.request.queue(), ticket});
  if (by_queue.empty()) {
    topics_.erase(waiter.topic);
    timers_.delivery.Watch(waiter.topic, false);
  }

  v1::PullQueueResponse& response = *call.reply.mutable_pull_queue();
  response.set_next_offset(waiter.request.offset());
  response.set_topic_id(Raw(waiter.topic));
  if (const Topic* topic = state_.topics.Find(waiter.topic)) {
    response.set_first_offset(topic->first_offset);
    response.set_end_offset(topic->next_offset);
  }
  sessions_.Answer(std::move(call), std::move(refusal));
}

const std::set<Ticket>& QueuePulls::TicketsOf(const Subscription& subscription) const {
  static const std::set<Ticket> kNone;
  const auto watched = topics_.find(subscription.topic->id);
  if (!subscription.by_queue || watched == topics_.end()) return kNone;
  const auto tickets = watched->second.by_group.find(subscription.group);
  return tickets != watched->second.by_group.end() ? tickets->second : kNone;
}

std::size_t QueuePulls::CountWaiting(const Subscription& subscription) const {
  return TicketsOf(subscription).size();
}

bool QueuePulls::IsWaiting(const Subscription& subscription, const v1::Filter& filter) const {
  const std::optional<std::size_t> rank = FindFilter(subscription, filter);
  return std::ranges::any_of(TicketsOf(subscription), [&](Ticket ticket) {
    const Waiter& waiter = waits_.all().at(ticket).request;
    return FindFilter(subscription, Filter::TextOf(waiter.filter.get())) == rank;
  });
}

}  // namespace escrow::core
