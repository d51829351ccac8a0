#include "broker/core/apply/progress.h"

#include <algorithm>

#include "broker/core/base/config.h"

namespace escrow::core {
namespace {

using SavedLease = records::CheckpointHead::Lease;

Lease::Phase PhaseOf(const SavedLease& saved) {
  if (saved.staged()) return Lease::Phase::kStaged;
  if (saved.lapsed()) return Lease::Phase::kLapsed;
  return saved.held() ? Lease::Phase::kLeased : Lease::Phase::kBackingOff;
}

void SaveLease(const Lease& lease, Deadline until, Moment now, SavedLease& out) {
  out.set_attempt(lease.attempt);
  out.set_untried(lease.untried);
  out.set_key(Raw(lease.key));
  out.set_suspicion(lease.suspicion);
  out.set_isolation(lease.isolation);
  out.set_return_on_disconnect(lease.return_on_disconnect);
  out.set_queued(lease.phase == Lease::Phase::kQueued);
  out.set_staged(lease.is_staged());
  out.set_lapsed(lease.phase == Lease::Phase::kLapsed);
  out.set_held(lease.is_staged() || lease.phase == Lease::Phase::kLeased);
  out.set_ms(lease.phase == Lease::Phase::kBackingOff ? now.MillisUntil(until) : lease.held_ms);
}

void CountSkipped(Subscription& subscription, const auto& record) {
  if (record.skipped() == 0) return;
  subscription.skipped += record.skipped();
  v1::FilterInfo& filter = subscription.filters.at(record.filter());
  filter.set_skipped(filter.skipped() + record.skipped());
}

// Notes that the subscription has got its present id.
void BeginGeneration(Subscription& subscription, records::Generation::Cause cause,
                     std::int64_t at_ms) {
  std::vector<records::Generation>& generations = subscription.generations;
  if (generations.size() >= limits::kGenerations) generations.erase(generations.begin());
  records::Generation& begun = generations.emplace_back();
  begun.set_id(Raw(subscription.id));
  begun.set_cause(cause);
  begun.set_began_at_ms(at_ms);
  begun.set_first_offset(subscription.next_offset);
  begun.set_by_queue(subscription.by_queue);
}

records::Generation::Cause CauseOf(const records::Subscribed& subscribed, const Subscription& old) {
  if (subscribed.replaces() == 0) return records::Generation::CREATED;
  return subscribed.by_queue() == old.by_queue ? records::Generation::SEEK
                                               : records::Generation::CONTINUED;
}

}  // namespace

Subscription& Progress::On(const records::Subscribed& subscribed) {
  const Subscription old =
      subscribed.replaces() == 0 ? Subscription() : Remove(SubscriptionId{subscribed.replaces()});
  Subscription& added = subscriptions_.Add({.id = SubscriptionId{subscribed.id()},
                                            .group = subscribed.group(),
                                            .topic = &topics_.Get(TopicId{subscribed.topic()}),
                                            .next_offset = subscribed.next_offset(),
                                            .expired = old.expired,
                                            .skipped = old.skipped,
                                            .ttl_expired = old.ttl_expired,
                                            .by_queue = subscribed.by_queue(),
                                            .awaits_chunk = old.awaits_chunk});
  topics_.Get(added.topic->id).subscriptions.push_back(added.id);
  timers_.Add(added.id);
  added.generations = old.generations;
  BeginGeneration(added, CauseOf(subscribed, old), at_ms_);
  added.lifetime = subscribed.replaces() == 0 ? subscribed.lifetime() : old.lifetime;
  if (added.topic->expiring_until > 0) timers_.sweeps().Set(added.id, now_.steady);
  if (subscribed.has_seeked_to()) added.seeked_to = subscribed.seeked_to();
  if (added.by_queue) subscriptions_.AddQueues(added, added.topic->read_queues);
  for (std::uint32_t queue = 0; added.by_queue && queue < old.queues.size(); ++queue) {
    if (old.queues[queue].locked_by != 0) Lock(added, queue, old.queues[queue].locked_by);
  }
  for (const v1::FilterInfo& filter : old.filters) AddFilter(added, filter);
  for (const auto& [offset, lease] : old.redriven()) {
    Requeue(added, offset, lease.key);
  }
  return added;
}

Subscription Progress::Remove(SubscriptionId id) {
  timers_.Remove(id);
  std::erase(topics_.Get(subscriptions_.Get(id).topic->id).subscriptions, id);
  return subscriptions_.Remove(id);
}

void Progress::ChangeIds(std::uint64_t salt) {
  subscriptions_.ChangeIds(salt);
  timers_.ChangeIds(salt);
  for (const auto& [name, topic] : topics_.by_name()) {
    for (SubscriptionId& id : topics_.Get(topic->id).subscriptions)
      id = SubscriptionId{Raw(id) ^ salt};
  }
  for (const auto& [key, each] : subscriptions_.by_key()) {
    Subscription& subscription = subscriptions_.Get(each->id);
    BeginGeneration(subscription, records::Generation::CONTINUED, at_ms_);
    if (!subscription.by_queue) continue;
    // Its consumers hold offsets that may now be those of other messages.
    subscription.seeked_to = 0;
    for (QueueProgress& queue : subscription.queues) queue.resumed = false;
  }
}

void Progress::Release(const records::Entry& entry) {
  topics_.Extend(TopicId{entry.topic()}, entry.offset());
  Topic& topic = topics_.Get(TopicId{entry.topic()});
  timers_.OnGrown(topic);
  if (entry.expires_at_ms() == 0) return;
  topic.expiring_until = entry.offset() + 1;
  timers_.OnExpiring(topic.id);
}

void Progress::SetLease(Subscription& subscription, std::uint64_t offset, const Lease& lease,
                        std::optional<Deadline> until) {
  // A restart ends the stream that it was to end with, and the consumer gets time to come back.
  if (until && !timers_.has_started() && lease.return_on_disconnect &&
      lease.phase == Lease::Phase::kLeased) {
    until = std::min(*until, LeaseEnd(ToMillis(limits::kDefaultLinger)));
  }
  subscriptions_.SetLease(subscription, offset, lease);
  timers_.Track(subscription, offset, until);
}

void Progress::Requeue(Subscription& subscription, std::uint64_t offset, OrderingKey key) {
  // Format 2 could redrive two letters of one message to the same offset.
  if (subscription.leases.contains(offset)) return;
  if (const auto overtaken = subscriptions_.Requeue(subscription, offset, key))
    timers_.Track(subscription, *overtaken);
  timers_.Track(subscription, offset);
}

void Progress::Finish(Subscription& subscription, std::uint64_t offset) {
  if (const auto freed = subscriptions_.Finish(subscription, offset))
    timers_.Track(subscription, *freed);
  timers_.Track(subscription, offset);
}

void Progress::AddFilter(Subscription& subscription, const v1::FilterInfo& filter) {
  subscriptions_.AddFilter(subscription, filter);
  timers_.Of(subscription).filters_used_until.emplace_back();
}

void Progress::On(const records::FiltersChanged& changed) {
  Subscription& subscription = SubscriptionOf(changed);
  for (int rank = 0; rank < changed.unused_ms_size(); ++rank) {
    subscription.filters.at(rank).set_unused_ms(changed.unused_ms(rank));
  }
  for (const std::uint32_t rank : changed.forgotten()) {
    subscriptions_.ForgetFilter(subscription, rank);
    std::vector<Deadline>& used_until = timers_.Of(subscription).filters_used_until;
    used_until.erase(used_until.begin() + rank);
  }
  if (!changed.has_added()) return;
  v1::FilterInfo added;
  *added.mutable_filter() = changed.added();
  AddFilter(subscription, added);
}

void Progress::On(const records::QueuesChanged& changed) {
  Subscription& subscription = SubscriptionOf(changed);
  for (const records::QueuesChanged::Queue& queue : changed.queues()) {
    subscriptions_.AddQueues(subscription, queue.queue() + 1);
    QueueProgress& progress = subscription.queues[queue.queue()];
    if (queue.has_offset()) progress.offset = queue.offset();
    progress.resumed |= queue.resumed();
    if (queue.has_skipped_until()) progress.skipped_until = queue.skipped_until();
    if (queue.has_locked_by()) Lock(subscription, queue.queue(), queue.locked_by());
  }
  subscriptions_.Advance(subscription, changed.next_offset());
  subscription.acked_ahead = changed.acked_ahead();
  CountSkipped(subscription, changed);
}

void Progress::Lock(Subscription& subscription, std::uint32_t queue, std::uint64_t locked_by) {
  subscriptions_.AddQueues(subscription, queue + 1);
  subscription.queues[queue].locked_by = locked_by;
  timers_.Of(subscription).locked_until[queue] = now_.steady + limits::kQueueLock;
}

void Progress::On(const records::Delivered& delivered) {
  Subscription& subscription = SubscriptionOf(delivered);
  const std::uint64_t first_new = subscriptions_.Advance(subscription, delivered.next_offset());
  for (int i = 0; i < delivered.offsets_size(); ++i) {
    const std::uint64_t offset = delivered.offsets(i);
    const OrderingKey key{delivered.keys().empty() ? 0 : delivered.keys(i)};
    if (delivered.attempts(i) == 0) {
      subscriptions_.PassOver(subscription, offset, key);
      if (key != OrderingKey::kNone) timers_.Track(subscription, offset);
      continue;
    }
    const auto before = offset < first_new || IsRedriven(offset) ? subscription.leases.find(offset)
                                                                 : subscription.leases.end();
    Lease lease = before == subscription.leases.end() ? Lease{.key = key} : before->second;
    lease.phase = Lease::Phase::kLeased;
    lease.attempt = delivered.attempts(i);
    lease.held_ms = delivered.lease_ms();
    lease.isolation = delivered.isolation();
    lease.return_on_disconnect = delivered.return_on_disconnect();
    lease.holder = ConnectionId{delivered.holder()};
    SpaceSuspects(subscription, lease, LeaseEnd(lease.held_ms));
    SetLease(subscription, offset, lease, LeaseEnd(lease.held_ms));
  }
  for (const std::uint64_t offset : delivered.skipped_offsets()) {
    Finish(subscription, offset);
  }
  CountSkipped(subscription, delivered);
}

void Progress::SpaceSuspects(const Subscription& subscription, const Lease& leased,
                             Deadline until) {
  if (!leased.is_leased_exclusively()) return;
  SubscriptionTimers& timers = timers_.Of(subscription);
  const bool is_last = leased.suspicion == records::SUSPICION_LAST_ATTEMPT;
  timers.next_suspect_at = is_last ? until : LeaseEnd(ToMillis(limits::kBetweenSuspects));
  timers.next_last_attempt_at =
      timers.leased_exclusively == 0 ? until : std::max(timers.next_last_attempt_at, until);
}

void Progress::On(const records::Acked& acked) {
  Subscription& subscription = SubscriptionOf(acked);
  for (const std::uint64_t offset : acked.offsets()) Finish(subscription, offset);
  timers_.Of(subscription).ration.OnAcked(acked.offsets_size());
}

// Retention may have taken messages of a group that lets them expire.
void Progress::ChangeLeases(const auto& record,
                            absl::FunctionRef<std::optional<Deadline>(Lease&, int)> change) {
  Subscription& subscription = SubscriptionOf(record);
  for (int i = 0; i < record.offsets_size(); ++i) {
    const auto found = subscription.leases.find(record.offsets(i));
    if (found == subscription.leases.end()) continue;
    Lease lease = found->second;
    const std::optional<Deadline> until = change(lease, i);
    SetLease(subscription, record.offsets(i), lease, until);
  }
}

void Progress::On(const records::Nacked& nacked) {
  ChangeLeases(nacked, [&](Lease& lease, int rank) {
    if (nacked.untried() && lease.held_ms > 0) ++lease.untried;
    // Its consumer has lived to tell.
    if (!nacked.untried()) lease.suspicion = records::SUSPICION_NONE;
    lease.phase = Lease::Phase::kBackingOff;
    lease.held_ms = 0;
    return now_.EndOf(at_ms_, nacked.delays_ms(rank));
  });
}

void Progress::On(const records::Lapsed& lapsed) {
  ChangeLeases(lapsed, [&](Lease& lease, int rank) {
    lease.phase = Lease::Phase::kLapsed;
    lease.suspicion = lapsed.suspicions(rank);
    return std::nullopt;
  });
}

void Progress::On(const records::Expired& expired) {
  Subscription& subscription = SubscriptionOf(expired);
  subscription.ttl_expired += expired.offsets_size();
  const std::uint64_t first_new = subscriptions_.Advance(subscription, expired.next_offset());
  // From the last, so that no key is passed on to a message that goes too.
  for (int i = expired.offsets_size() - 1; i >= 0; --i) {
    const std::uint64_t offset = expired.offsets(i);
    if (offset < first_new) Finish(subscription, offset);
    if (offset >= subscription.next_offset) subscriptions_.ExpireAhead(subscription, offset);
  }
  for (const std::uint64_t key : expired.keys()) {
    Subscriptions::TrimKeyQueue(subscription, OrderingKey{key});
  }
}

void Progress::On(const records::DeadLettered& dead) {
  for (int i = 0; i < dead.entries_size(); ++i) {
    const records::Entry& entry = dead.entries(i);
    Finish(SubscriptionOf(dead), dead.offsets().empty() ? entry.origin_offset() : dead.offsets(i));
    Release(entry);
  }
}

void Progress::On(const records::Redriven& redriven) {
  On(redriven.acked());
  for (const records::Redriven::Letter& letter : redriven.letters()) {
    Subscription& subscription = SubscriptionOf(letter);
    std::uint64_t offset = letter.entry().offset();
    if (TopicId{letter.entry().topic()} == kRedriveTopic) {
      topics_.Extend(kRedriveTopic, offset);
      offset = RedrivenOffset(offset);
    } else {
      Topic& topic = topics_.Get(subscription.topic->id);
      topic.first_offset = std::min(topic.first_offset, offset);
    }
    Requeue(subscription, offset, OrderingKey{letter.entry().key()});
  }
}

void Progress::On(const records::Trimmed::Loss& loss) {
  Subscription& subscription = SubscriptionOf(loss);
  subscription.expired += loss.count();
  for (const std::uint64_t offset : loss.unacked()) Finish(subscription, offset);
}

void Progress::Stage(const records::Acked& acked) {
  ChangeLeases(acked, [](Lease& lease, int /*rank*/) {
    lease.phase = Lease::Phase::kStaged;
    return std::nullopt;
  });
}

void Progress::Settle(const records::Op::Decided& decided) {
  for (const records::Acked& acked : decided.acks()) {
    // Once its staged messages have expired, nothing keeps a group from being deleted.
    if (subscriptions_.Find(SubscriptionId{acked.subscription()}) == nullptr) continue;
    timers_.Wake(SubscriptionId{acked.subscription()});
    if (decided.outcome() == v1::OUTCOME_COMMIT) {
      On(acked);
      continue;
    }
    // A rollback does not tell which message caused it, so it ends the leases as a crash would.
    ChangeLeases(acked, [&](Lease& lease, int /*rank*/) {
      lease.phase = Lease::Phase::kLeased;
      if (!decided.keep_leases()) lease.held_ms = 0;
      return LeaseEnd(lease.held_ms);
    });
  }
}

void Progress::Restore(const records::CheckpointHead::Subscription& saved) {
  Subscription& subscription = On(saved.subscribed());
  subscription.generations.assign(saved.generations().begin(), saved.generations().end());
  if (subscription.generations.empty()) {
    BeginGeneration(subscription, records::Generation::CAUSE_UNSPECIFIED, 0);
  }
  subscription.expired = saved.expired();
  subscription.skipped = saved.skipped();
  subscription.ttl_expired = saved.ttl_expired();
  for (const v1::FilterInfo& filter : saved.filters()) {
    AddFilter(subscription, filter);
  }
  if (saved.has_queues()) On(saved.queues());
  RestoreBacklog(subscription, saved);
  subscription.awaits_chunk = saved.continues();
}

void Progress::Complete(const records::CheckpointHead::Subscription& saved) {
  Subscription& subscription = subscriptions_.Get(SubscriptionId{saved.subscribed().id()});
  if (std::exchange(subscription.awaits_chunk, false)) RestoreBacklog(subscription, saved);
}

void Progress::RestoreBacklog(Subscription& subscription,
                              const records::CheckpointHead::Subscription& saved) {
  for (const SavedLease& kept : saved.unacked()) {
    if (kept.queued()) continue;
    Lease lease{.key = OrderingKey{kept.key()}};
    if (kept.attempt() > 0) {
      lease.phase = PhaseOf(kept);
      lease.suspicion = kept.suspicion();
      lease.isolation = kept.isolation();
      lease.return_on_disconnect = kept.return_on_disconnect();
      lease.attempt = kept.attempt();
      lease.untried = kept.untried();
      lease.held_ms = kept.held() || kept.lapsed() ? kept.ms() : 0;
    }
    const Deadline until = kept.held() ? LeaseEnd(kept.ms()) : now_.EndOf(at_ms_, kept.ms());
    SpaceSuspects(subscription, lease, until);
    SetLease(subscription, kept.offset(), lease, until);
  }
  // Last, which also frees a key whose messages format 2 had left all queued.
  for (const SavedLease& kept : saved.unacked()) {
    if (kept.queued()) Requeue(subscription, kept.offset(), OrderingKey{kept.key()});
  }
  subscriptions_.SetWaiting(subscription, OffsetSet::Decode(saved.passed()),
                            OffsetSet::Decode(saved.queued()),
                            RunSet::Decode(saved.expired_ahead()));
  for (const auto& queue : saved.key_queues()) {
    subscription.key_queues.try_emplace(OrderingKey{queue.key()}, queue);
  }
}

void SavePosition(const Subscription& subscription, records::CheckpointHead::Subscription& out) {
  records::Subscribed& subscribed = *out.mutable_subscribed();
  subscribed.set_id(Raw(subscription.id));
  subscribed.set_group(subscription.group);
  subscribed.set_topic(Raw(subscription.topic->id));
  subscribed.set_next_offset(subscription.next_offset);
  if (subscription.has_lifetime()) *subscribed.mutable_lifetime() = subscription.lifetime;
  out.set_expired(subscription.expired);
  out.set_skipped(subscription.skipped);
  out.set_ttl_expired(subscription.ttl_expired);
  out.mutable_filters()->Add(subscription.filters.begin(), subscription.filters.end());
  out.mutable_generations()->Add(subscription.generations.begin(), subscription.generations.end());
  out.set_continues(HasBacklog(subscription));
  if (!subscription.by_queue) return;

  subscribed.set_by_queue(true);
  if (subscription.seeked_to) subscribed.set_seeked_to(*subscription.seeked_to);
  records::QueuesChanged& queues = *out.mutable_queues() = UnchangedQueues(subscription);
  for (std::uint32_t queue = 0; queue < subscription.queues.size(); ++queue) {
    const QueueProgress& progress = subscription.queues[queue];
    if (std::max(progress.offset, progress.skipped_until) <= subscription.next_offset &&
        progress.locked_by == 0 && !progress.resumed)
      continue;
    records::QueuesChanged::Queue& saved = *queues.add_queues();
    saved.set_queue(queue);
    if (progress.offset > subscription.next_offset) saved.set_offset(progress.offset);
    if (progress.locked_by != 0) saved.set_locked_by(progress.locked_by);
    saved.set_resumed(progress.resumed);
    if (progress.skipped_until > subscription.next_offset)
      saved.set_skipped_until(progress.skipped_until);
  }
}

void SaveBacklog(const Subscription& subscription, const SubscriptionTimers& timers, Moment now,
                 records::CheckpointHead::Subscription& out) {
  out.mutable_subscribed()->set_id(Raw(subscription.id));
  for (const auto& [offset, lease] : subscription.leases) {
    SavedLease& saved = *out.add_unacked();
    saved.set_offset(offset);
    SaveLease(lease, timers.leases.at(offset).until, now, saved);
  }
  out.set_passed(subscription.passed.Encode());
  out.set_queued(subscription.queued.Encode());
  *out.mutable_expired_ahead() = subscription.expired_ahead.Encode();
  for (const auto& [key, queue] : subscription.key_queues) {
    records::CheckpointHead::KeyQueue& saved = *out.add_key_queues();
    saved.set_key(Raw(key));
    queue.SaveTo(saved);
  }
}

}  // namespace escrow::core
