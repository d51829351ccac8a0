#include "broker/core/delivery/long_poll.h"

#include <algorithm>

#include "broker/core/admission.h"
#include "broker/core/base/validation.h"

namespace escrow::core {
namespace {

constexpr Millis kFilterOvertime = std::chrono::seconds(1);
// With its request, and its places in the maps.
constexpr std::size_t kBytesPerWaiter = kKiB;
constexpr std::size_t kBytesPerResult = 40;

}  // namespace

Refusal LongPolls::Pull(v1::PullRequest& request, Call& call) {
  if (call.caller.producer) ESCROW_RETURN_IF_REFUSED(CheckNotFenced(state_, *call.caller.producer));
  consumers_.OnPull(call.caller.connection, call.caller.name,
                    now_.steady + std::min(Millis(request.wait_ms()), limits::kPullWait));
  ESCROW_RETURN_IF_REFUSED(ReplyBudget::Validate(request.max_messages(), request.max_bytes()));
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the wait", request.wait_ms(), limits::kPullWait));
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the lease", request.lease_ms(), limits::kLease));
  ESCROW_RETURN_IF_REFUSED(ValidateCount("the number of receipts to go on behind",
                                         request.behind_size(), limits::kReceiptsBehind));
  if (pressure_.draining) return Refuse(v1::Error::RETRY_LATER, "the broker is shutting down");
  Waiter waiter;
  std::shared_ptr<const Filter>& filter = waiter.filter.filter;
  ESCROW_RETURN_IF_REFUSED(Filter::Parse(request.filter(), filter));
  if (filter && !request.leave_unmatched() &&
      request.topic() == absl::StrCat(kDeadLetterPrefix, request.group())) {
    return Refuse(
        v1::Error::INVALID_FILTER,
        "a filter would discard the dead letters that it skips; read them with another group");
  }
  const Subscription* subscription = nullptr;
  ESCROW_RETURN_IF_REFUSED(subscriber_.Subscribe(request.group(), request.topic(), request.start(),
                                                 /*by_queue=*/false, subscription,
                                                 request.owner()));
  const v1::Filter& text = Filter::TextOf(filter.get());
  const bool leaves = request.leave_unmatched() && filter;
  Remembered remembered = Remembered::kNot;
  if (!request.ad_hoc()) {
    remembered = leaves ? Remembered::kAsNoFilter : Remembered::kItself;
    recent_filters_.NoteFilterUse(*subscription, leaves ? Filter::TextOf(nullptr) : text,
                                  Millis(request.wait_ms()));
  }
  waiter.filter.id = Filter::IdOf(text);
  waiter.queue = {subscription->id, waiter.filter.id, remembered,
                  request.behind().empty() ? 0 : ++last_own_queue_};
  if (!request.ad_hoc()) timers_.delivery.Of(*subscription).last_puller = call.caller.connection;
  retries_.EndDueLeases(*subscription);
  timers_.delivery.Wake(subscription->id);
  bool has_more = false;
  if (MayServe(call.session, *subscription, request)) {
    ESCROW_RETURN_IF_REFUSED(
        filtered_pulls_.Serve(*subscription, request, waiter.filter, call, has_more));
  } else if (request.wait_ms() == 0) {
    return sessions_.CheckNotCongested(call.session);
  }
  if (!call.to_load.empty() || (request.wait_ms() == 0 && !has_more)) return kAccepted;
  return Wait(std::move(waiter), request, call);
}

Refusal LongPolls::Wait(Waiter waiter, v1::PullRequest& request, Call& call) {
  std::shared_ptr<const Filter>& filter = waiter.filter.filter;
  const std::size_t filter_bytes =
      (filter && !queues_.contains(waiter.queue) ? filter->SpaceUsed() : 0) +
      request.behind().SpaceUsedExcludingSelfLong();
  ESCROW_RETURN_IF_REFUSED(budget_.CheckRoom(kBytesPerWaiter + filter_bytes, filter_bytes));
  budget_.Add(kBytesPerWaiter + filter_bytes);
  WaitQueue& queue =
      queues_.try_emplace(waiter.queue, WaitQueue{.filter = filter, .filter_bytes = filter_bytes})
          .first->second;
  filter = queue.filter;
  request.clear_filter();
  request.DiscardUnknownFields();
  // A copy, since the request's strings may have any spare capacity.
  waiter.request = request;
  queue.tickets.insert(
      waits_.Add(call, now_.steady + Millis(request.wait_ms()), std::move(waiter)));
  return kAccepted;
}

// While others leave their replies unread, a client that has read its own still gets small
// messages. Its request is then cut down to a small reply.
bool LongPolls::MayServe(SessionId session, const Subscription& subscription,
                         v1::PullRequest& request) {
  if (!sessions_.IsCongested(session)) return true;
  if (!sessions_.HasRoomForSmallReply(session)) return false;
  std::vector<OwedEntry> next;
  std::uint64_t until = 0;
  const auto is_large = [](const OwedEntry& owed) {
    return owed.entry.item.size > limits::kSmallReply;
  };
  if (dispatcher_.ListCandidates(subscription, dispatcher_.ListFollowers(subscription, request), {},
                                 ReplyBudget(0, limits::kSmallReply), next, until) ||
      std::ranges::any_of(next, is_large)) {
    return false;
  }
  if (!next.empty() && (request.max_bytes() == 0 || request.max_bytes() > limits::kSmallReply)) {
    request.set_max_bytes(limits::kSmallReply);
  }
  return true;
}

void LongPolls::EndWaits(SessionId session, std::optional<std::uint64_t> request_id) {
  for (const Ticket ticket : waits_.OfSession(session, request_id))
    Finish(ticket, CallOf(ticket), kAccepted);
}

void LongPolls::EndAllWaits() {
  while (!waits_.all().empty()) EndWaits(waits_.all().begin()->second.session);
}

void LongPolls::EndWaits(SubscriptionId subscription) {
  for (const QueueId& id : QueuesOf(subscription)) {
    while (queues_.contains(id)) {
      const Ticket ticket = *queues_.at(id).tickets.begin();
      Finish(ticket, CallOf(ticket), kAccepted);
    }
  }
}

void LongPolls::Tick() {
  if (std::exchange(reliefs_, sessions_.reliefs()) != sessions_.reliefs()) {
    for (const auto& [id, queue] : queues_) timers_.delivery.Wake(std::get<SubscriptionId>(id));
  }
  while (budget_.may_start_job() && !awaiting_job_.empty()) {
    const QueueId id = awaiting_job_.front();
    awaiting_job_.pop_front();
    if (const auto queue = queues_.find(id); queue != queues_.end())
      queue->second.awaits_job = false;
    Serve(id);
  }
  for (const QueueId& id : std::exchange(filtered_, {})) Serve(id);
  // Ending a pull can leave the next one in its queue with work to do.
  do {
    ServeChanged();
  } while (TimeOutDue());
}

bool LongPolls::TimeOutDue() {
  bool any = false;
  for (; NextDeadline() <= now_.steady; any = true) TimeOut(waits_.timeouts().begin()->second);
  return any;
}

void LongPolls::ServeChanged() {
  // Serving can make dead letters, for which others may be waiting.
  for (bool any = true; any;) {
    const auto woken = timers_.delivery.TakeWoken(state_.topics);
    any = !woken.empty();
    for (const SubscriptionId id : woken) {
      for (const QueueId& queue : QueuesOf(id)) Serve(queue);
    }
  }
}

void LongPolls::TimeOut(Ticket ticket) {
  Waiter& waiter = WaiterOf(ticket);
  if (waiter.overtime || !queues_.at(waiter.queue).has_more) {
    return Finish(ticket, CallOf(ticket), kAccepted);
  }
  waiter.overtime = true;
  waits_.timeouts().Set(ticket, now_.steady + kFilterOvertime);
}

void LongPolls::OnFiltered(Ticket ticket, const std::vector<WantedBy>& wanted) {
  if (!waits_.all().contains(ticket)) return;
  Waiter& waiter = WaiterOf(ticket);
  const std::size_t bytes = wanted.size() * kBytesPerResult;
  budget_.Resize(std::exchange(waiter.result_bytes, bytes), bytes);
  FilteredPulls::Finish(waiter.filter, wanted);
  filtered_.push_back(waiter.queue);
}

std::size_t LongPolls::CountWaiting(SubscriptionId subscription) const {
  std::size_t count = 0;
  for (const QueueId& id : QueuesOf(subscription)) count += queues_.at(id).tickets.size();
  return count;
}

bool LongPolls::IsWaiting(SubscriptionId subscription, const v1::Filter& filter) const {
  const Filter::Id id = Filter::IdOf(filter);
  const bool is_no_filter = id == Filter::IdOf(Filter::TextOf(nullptr));
  return std::ranges::any_of(QueuesOf(subscription), [&](const QueueId& queue) {
    const Remembered remembered = std::get<Remembered>(queue);
    return remembered == Remembered::kItself
               ? std::get<1>(queue) == id
               : is_no_filter && remembered == Remembered::kAsNoFilter;
  });
}

std::vector<LongPolls::QueueId> LongPolls::QueuesOf(SubscriptionId subscription) const {
  std::vector<QueueId> ids;
  for (auto next = queues_.lower_bound({subscription, {}, Remembered::kItself, 0});
       next != queues_.end() && std::get<SubscriptionId>(next->first) == subscription; ++next) {
    ids.push_back(next->first);
  }
  return ids;
}

void LongPolls::Serve(const QueueId& id) {
  for (Ticket from = 0; queues_.contains(id);) {
    const Subscription& subscription = state_.subscriptions.Get(std::get<SubscriptionId>(id));
    WaitQueue& queue = queues_.at(id);
    const auto next = queue.tickets.lower_bound(from);
    if (next == queue.tickets.end()) return;
    const Ticket ticket = *next;
    from = ticket + 1;
    auto& [session, request_id, waiter] = waits_.all().at(ticket);
    if (!MayServe(session, subscription, waiter.request)) continue;
    if (waiter.filter.is_filtering) return;
    // It is alive, though an earlier call of its connection may have ended since it began to wait.
    Call call = CallOf(ticket);
    consumers_.OnPull(call.caller.connection, call.caller.name, now_.steady);
    const std::uint64_t records = writer_.records_written();
    Refusal refusal =
        filtered_pulls_.Serve(subscription, waiter.request, waiter.filter, call, queue.has_more);
    // What it has passed over, or freed by skipping, may be for a queue that has had its turn.
    if (writer_.records_written() > records) timers_.delivery.Wake(subscription.id);
    // Without memory for what it has found out, it ends early. Its filter's cursor stays.
    const bool may_stay = waiter.result_bytes == 0 || !budget_.is_overdrawn();
    if (!refusal && call.to_load.empty() && may_stay) {
      if (queue.has_more) refusal = StartFilterJob(ticket, subscription);
      // What this one cannot have, those behind it cannot either.
      if (!refusal && (queue.has_more || !waiter.overtime)) return;
    }
    Finish(ticket, std::move(call), std::move(refusal));
  }
}

Refusal LongPolls::StartFilterJob(Ticket ticket, const Subscription& subscription) {
  Waiter& waiter = WaiterOf(ticket);
  if (!budget_.may_start_job()) {
    if (!std::exchange(queues_.at(waiter.queue).awaits_job, true)) {
      awaiting_job_.push_back(waiter.queue);
    }
    return kAccepted;
  }
  ESCROW_RETURN_IF_REFUSED(
      filtered_pulls_.Start(ticket, subscription, waiter.request, waiter.filter));
  budget_.OnJobStarted();
  return kAccepted;
}

Call LongPolls::CallOf(Ticket ticket) {
  const auto& wait = waits_.all().at(ticket);
  Call call = sessions_.StartCall(wait.session, wait.request_id);
  call.reply.mutable_pull();
  return call;
}

void LongPolls::Finish(Ticket ticket, Call call, Refusal refusal) {
  const Waiter waiter = waits_.Take(ticket).request;
  WaitQueue& queue = queues_.at(waiter.queue);
  queue.tickets.erase(ticket);
  budget_.Remove(kBytesPerWaiter + waiter.result_bytes +
                 (queue.tickets.empty() ? queue.filter_bytes : 0));
  if (queue.tickets.empty()) queues_.erase(waiter.queue);
  // Its job ends with it, so the next in its queue has to begin one.
  if (waiter.filter.is_filtering) timers_.delivery.Wake(std::get<SubscriptionId>(waiter.queue));
  sessions_.Answer(std::move(call), std::move(refusal));
}

}  // namespace escrow::core
