#include "broker/core/polling.h"

#include <algorithm>

#include "broker/core/leasing.h"
#include "broker/core/reading.h"
#include "broker/core/validation.h"

namespace escrow::core {
namespace {

constexpr Millis kSiftOvertime = std::chrono::seconds(1);
// A sift that finds nothing is followed by one this many times its size.
constexpr std::uint32_t kSiftGrowth = 4;

}  // namespace

Refusal Polling::Pull(v1::PullRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ReplyBudget::Validate(request.max_messages(), request.max_bytes()));
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the wait", request.wait_ms(), limits::kPullWait));
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the lease", request.lease_ms(), limits::kLease));
  if (context_.draining) return Refuse(v1::Error::RETRY_LATER, "the broker is shutting down");
  Waiter waiter{.session = call.session, .request_id = call.reply.request_id()};
  ESCROW_RETURN_IF_REFUSED(Filter::Parse(request.filter(), waiter.filter));
  if (waiter.filter && request.topic() == absl::StrCat(kDeadLetterPrefix, request.group())) {
    return Refuse(
        v1::Error::INVALID_FILTER,
        "a filter would discard the dead letters that it skips; read them with another group");
  }
  Subscription* subscription = nullptr;
  ESCROW_RETURN_IF_REFUSED(Subscribe(context_, request.group(), request.topic(), request.start(),
                                     context_.config.auto_create, subscription));
  if (Refusal congested = context_.CheckNotCongested(call.session); !congested) {
    ESCROW_RETURN_IF_REFUSED(
        HandOut(context_, *subscription, request, waiter.filter ? &waiter.sieve : nullptr, call));
  } else if (request.wait_ms() == 0) {
    return congested;
  }
  changed_.push_back(subscription->id);
  waiter.subscription = subscription->id;
  if (!call.to_load.empty() || (request.wait_ms() == 0 && !HasMoreToSift(waiter))) return kAccepted;

  if (waiters_.size() >= context_.config.max_waiting_pulls) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ",
                  context_.config.max_waiting_pulls,
                  " waiting pulls; pull from fewer places at once");
  }
  const Ticket ticket = next_ticket_++;
  const Deadline timeout = context_.now.steady + Millis(request.wait_ms());
  request.DiscardUnknownFields();
  waiter.timeout = timeout;
  waiter.request = std::move(request);
  waiters_[ticket] = std::move(waiter);
  lines_[subscription->id].tickets.insert(ticket);
  by_session_.emplace(call.session, ticket);
  timeouts_.emplace(timeout, ticket);
  call.deferred = true;
  return kAccepted;
}

Refusal Polling::Cancel(const v1::CancelRequest& request, Call& call) {
  for (const Ticket ticket : TicketsOf(call.session)) {
    if (waiters_.at(ticket).request_id == request.request_id()) {
      Finish(ticket, CallOf(ticket), kAccepted);
    }
  }
  call.reply.mutable_cancel();
  return kAccepted;
}

void Polling::EndWaits(SessionId session) {
  for (const Ticket ticket : TicketsOf(session)) Finish(ticket, CallOf(ticket), kAccepted);
}

void Polling::EndAllWaits() {
  while (!waiters_.empty()) EndWaits(waiters_.begin()->second.session);
}

void Polling::EndWaits(SubscriptionId subscription) {
  while (lines_.contains(subscription)) {
    const Ticket ticket = *lines_.at(subscription).tickets.begin();
    Finish(ticket, CallOf(ticket), kAccepted);
  }
}

void Polling::Tick() {
  const Deadline now = context_.now.steady;
  for (auto wake = wakes_.begin(); wake != wakes_.end() && wake->first <= now; ++wake) {
    changed_.push_back(wake->second);
  }
  if (context_.sessions.TakeRelief()) {
    for (const auto& [id, line] : lines_) changed_.push_back(id);
  }
  // Serving can make dead letters, for which others may be waiting.
  for (GatherChanged(); !changed_.empty(); GatherChanged()) {
    std::ranges::sort(changed_);
    changed_.erase(std::unique(changed_.begin(), changed_.end()), changed_.end());
    for (const SubscriptionId id : changed_) Serve(id);
    changed_.clear();
  }

  while (!timeouts_.empty() && timeouts_.begin()->first <= now) TimeOut(timeouts_.begin()->second);
}

void Polling::GatherChanged() {
  for (const SubscriptionId id : context_.state.subscriptions.TakeWoken()) changed_.push_back(id);
  for (const Topic* topic : context_.state.topics.TakeGrown()) {
    changed_.insert(changed_.end(), topic->subscriptions.begin(), topic->subscriptions.end());
  }
}

void Polling::TimeOut(Ticket ticket) {
  Waiter& waiter = waiters_.at(ticket);
  if (waiter.overtime || !HasMoreToSift(waiter)) return Finish(ticket, CallOf(ticket), kAccepted);
  timeouts_.erase({waiter.timeout, ticket});
  waiter.overtime = true;
  waiter.timeout = context_.now.steady + kSiftOvertime;
  timeouts_.emplace(waiter.timeout, ticket);
}

bool Polling::HasMoreToSift(const Waiter& waiter) {
  if (!waiter.filter || context_.state.IsDeliveryPaused(waiter.request.group())) return false;
  const Subscription& subscription = context_.state.subscriptions.Get(waiter.subscription);
  return subscription.next_offset < subscription.topic->next_offset &&
         RoomForLeases(context_, subscription) > 0;
}

Refusal Polling::StartSift(Ticket ticket) {
  Waiter& waiter = waiters_.at(ticket);
  const Subscription& subscription = context_.state.subscriptions.Get(waiter.subscription);
  waiter.sift_size =
      std::clamp(std::max(waiter.sift_size * kSiftGrowth, waiter.request.max_messages()),
                 limits::kDefaultPullMessages, limits::kPullMessages);
  ReplyBudget budget(waiter.sift_size, limits::kPullBytes);
  Sieve& sifting = waiter.sifting.emplace(Sieve{.until = subscription.next_offset});
  std::vector<TopicEntry> entries;
  ESCROW_RETURN_IF_REFUSED(
      TakeEntries(context_, *subscription.topic, budget, sifting.until, entries));
  Sift sift{.ticket = ticket, .filter = waiter.filter};
  for (const TopicEntry& entry : entries) {
    sifting.matches.push_back(entry.offset);
    sift.bodies.push_back(entry.item);
  }
  context_.journal.StartSift(std::move(sift));
  return kAccepted;
}

void Polling::OnSifted(Ticket ticket, const std::vector<bool>& matches) {
  const auto found = waiters_.find(ticket);
  if (found == waiters_.end()) return;
  Waiter& waiter = found->second;
  const Sieve tried = *std::exchange(waiter.sifting, std::nullopt);
  waiter.sieve = {.until = tried.until};
  for (std::size_t i = 0; i < matches.size(); ++i) {
    if (matches[i]) waiter.sieve.matches.push_back(tried.matches[i]);
  }
  changed_.push_back(waiter.subscription);
}

Deadline Polling::NextDeadline() const {
  return std::min(timeouts_.empty() ? kNever : timeouts_.begin()->first,
                  wakes_.empty() ? kNever : wakes_.begin()->first);
}

std::size_t Polling::CountWaiting(SubscriptionId subscription) const {
  const auto line = lines_.find(subscription);
  return line == lines_.end() ? 0 : line->second.tickets.size();
}

void Polling::Serve(SubscriptionId id) {
  for (Ticket from = 0; lines_.contains(id);) {
    Subscription& subscription = context_.state.subscriptions.Get(id);
    Line& line = lines_.at(id);
    // Leases that have run out already are left only to congested sessions, and relief wakes those.
    const auto lease = subscription.by_deadline.upper_bound({context_.now.steady, ~0ULL});
    SetWake(id, line, lease == subscription.by_deadline.end() ? kNever : lease->first);

    const auto next = line.tickets.lower_bound(from);
    if (next == line.tickets.end()) return;
    const Ticket ticket = *next;
    from = ticket + 1;
    Call call = CallOf(ticket);
    if (context_.sessions.IsCongested(call.session)) continue;
    const Waiter& waiter = waiters_.at(ticket);
    Refusal refusal = HandOut(context_, subscription, waiter.request,
                              waiter.filter ? &waiter.sieve : nullptr, call);
    if (!refusal && call.to_load.empty()) {
      const bool has_more = HasMoreToSift(waiter);
      if (has_more && !waiter.sifting) refusal = StartSift(ticket);
      // What this one cannot have, those behind it cannot either.
      if (!refusal && (has_more || !waiter.overtime)) return;
    }
    Finish(ticket, std::move(call), std::move(refusal));
  }
}

void Polling::SetWake(SubscriptionId id, Line& line, Deadline wake) {
  wakes_.erase({line.wake, id});
  line.wake = wake;
  if (wake != kNever) wakes_.emplace(wake, id);
}

Call Polling::CallOf(Ticket ticket) const {
  const Waiter& waiter = waiters_.at(ticket);
  Call call{.session = waiter.session};
  call.reply.set_request_id(waiter.request_id);
  call.reply.mutable_pull();
  return call;
}

void Polling::Finish(Ticket ticket, Call call, Refusal refusal) {
  const Waiter waiter = std::move(waiters_.extract(ticket).mapped());
  by_session_.erase({waiter.session, ticket});
  timeouts_.erase({waiter.timeout, ticket});
  Line& line = lines_.at(waiter.subscription);
  line.tickets.erase(ticket);
  if (line.tickets.empty()) {
    SetWake(waiter.subscription, line, kNever);
    lines_.erase(waiter.subscription);
  }
  context_.Answer(std::move(call), std::move(refusal));
}

std::vector<Polling::Ticket> Polling::TicketsOf(SessionId session) const {
  std::vector<Ticket> tickets;
  for (auto entry = by_session_.lower_bound({session, 0});
       entry != by_session_.end() && entry->first == session; ++entry) {
    tickets.push_back(entry->second);
  }
  return tickets;
}

}  // namespace escrow::core
