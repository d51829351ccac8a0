#include "broker/core/delivery/dispatch.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "broker/core/delivery/expiry.h"
#include "broker/core/delivery/followers.h"
#include "broker/core/delivery/rations.h"

namespace escrow::core {
namespace {

// So that a long backlog of one key is passed over in steps, and stalls nobody.
constexpr std::size_t kReachedPerStep = limits::kPullMessages;

// Groups that hoard slow the others down, but never stop them: each may have `least`.
std::size_t RoomWithin(std::size_t own, std::size_t own_limit, std::size_t all,
                       std::size_t limit_of_all, std::size_t least) {
  const auto room = [](std::size_t limit, std::size_t used) {
    return limit - std::min(limit, used);
  };
  return std::min(room(own_limit, own), std::max(room(limit_of_all, all), room(least, own)));
}

std::size_t RoomForLeases(const State& state, const Config& config,
                          const Subscription& subscription) {
  return RoomWithin(subscription.unacked(), config.max_unacked_per_subscription,
                    state.subscriptions.total_unacked(), config.max_unacked,
                    limits::kDefaultPullMessages);
}

void ListTurns(const SubscriptionTimers::Turns& turns, std::uint64_t from, std::size_t most,
               std::vector<std::uint64_t>& offsets) {
  for (auto next = turns.lower_bound(from); next != turns.end() && offsets.size() < most; ++next) {
    offsets.push_back(next->second);
  }
}

}  // namespace

// One pull's messages.
class Dispatcher::Batch {
 public:
  Batch(Dispatcher& owner, const Subscription& subscription, const v1::PullRequest& pull,
        std::uint32_t allowance, const Selection* selection, Call& call)
      : owner_(owner),
        subscription_(subscription),
        timers_(owner_.timers_.delivery.Of(subscription)),
        selection_(selection),
        call_(call),
        holder_(call.caller.connection),
        budget_(ReplyBudget(pull.max_messages(), pull.max_bytes()).AtMost(allowance)),
        room_(RoomForLeases(owner_.state_, owner_.config_, subscription)),
        may_wait_(HasRoomToWait(owner_.state_, owner_.config_, subscription)),
        cursor_(selection != nullptr ? selection->cursor : FilterCursor()),
        next_offset_(subscription.NextOwed(subscription.next_offset)),
        lease_ms_(LeaseOrDefault(pull.lease_ms())),
        return_on_disconnect_(pull.return_on_disconnect()),
        followers_(FindFollowers(subscription, timers_, pull)) {}

  Refusal Run() {
    ESCROW_RETURN_IF_REFUSED(TakeSuspect());
    if (call_.to_load.empty()) {
      // So that what a transaction has given back comes again in its first order.
      const auto first_due = timers_.available.lower_bound(cursor_.available);
      if (first_due != timers_.available.end())
        ESCROW_RETURN_IF_REFUSED(TakeFollowers(first_due->second));
      ESCROW_RETURN_IF_REFUSED(TakeAvailable());
      ESCROW_RETURN_IF_REFUSED(TakeFollowers(next_offset_));
      ESCROW_RETURN_IF_REFUSED(TakePassed());
      ESCROW_RETURN_IF_REFUSED(TakeNew());
    }
    const std::uint64_t turns = timers_.next_turn;
    // Expired messages may have taken the places of others.
    has_more_ |= !expired_.empty();
    ESCROW_RETURN_IF_REFUSED(owner_.retries_.GiveUp(subscription_, std::move(unwanted_)));
    Expire(owner_.writer_, subscription_, std::move(expired_));
    next_offset_ = subscription_.NextOwed(std::max(next_offset_, subscription_.next_offset));
    Write();
    // It has passed over the first message of a key, or freed the next one by dropping it.
    has_more_ |= timers_.next_turn != turns;
    if (selection_ != nullptr) selection_->cursor = cursor_;
    return kAccepted;
  }

  bool has_more() const { return has_more_; }

 private:
  Refusal TakeSuspect() {
    const SubscriptionTimers::Turns& suspects = timers_.suspects;
    for (auto next = suspects.lower_bound(cursor_.suspects); next != suspects.end(); ++next) {
      const auto [turn, offset] = *next;
      const auto isolation = owner_.retries_.IsolationOf(subscription_, offset);
      if (const Deadline at = owner_.retries_.TurnOfSuspect(subscription_, offset, isolation);
          at > owner_.now_.steady) {
        owner_.timers_.delivery.SetAlarm(subscription_.id, at);
        break;
      }
      const std::optional<WantedBy> wanted = isolation ? Judge(offset) : WantedBy::kNobody;
      has_more_ |= unwanted_.size() == kReachedPerStep;
      if (has_more_) break;
      cursor_.suspects = turn + 1;
      if (wanted == WantedBy::kNobody) Drop(offset);
      if (wanted != WantedBy::kPull) continue;
      ESCROW_RETURN_IF_REFUSED(Deliver({offset}));
      if (!call_.to_load.empty()) delivered().set_isolation(isolation.value());
      break;
    }
    return kAccepted;
  }

  Refusal TakeAvailable() {
    const SubscriptionTimers::Turns& available = timers_.available;
    std::vector<std::uint64_t> offsets;
    for (auto next = available.lower_bound(cursor_.available);
         next != available.end() && offsets.size() < budget_.messages_left(); ++next) {
      if (!Consider(next->second, offsets)) break;
      // What is wanted may not fit.
      if (offsets.empty()) cursor_.available = next->first + 1;
    }
    std::ranges::sort(offsets);
    return Deliver(offsets);
  }

  Refusal TakeFollowers(std::uint64_t before) {
    const std::size_t most = std::min(budget_.messages_left(), room_);
    std::vector<std::uint64_t> offsets;
    for (; next_follower_ < followers_.offsets.size() && offsets.size() < most; ++next_follower_) {
      const std::uint64_t offset = followers_.offsets[next_follower_];
      if (offset >= before) break;
      if (selection_ != nullptr && selection_->unwanted_followers.contains(offset)) continue;
      const std::optional<WantedBy> wanted = Judge(offset);
      if (!wanted) break;
      if (wanted == WantedBy::kPull) {
        offsets.push_back(offset);
      } else if (selection_ != nullptr) {
        selection_->unwanted_followers.insert(offset);
      }
    }
    room_ -= offsets.size();
    return Deliver(offsets);
  }

  Refusal TakePassed() {
    const std::size_t most = std::min(budget_.messages_left(), room_);
    std::vector<std::uint64_t> offsets;
    auto next = subscription_.passed.Next(cursor_.passed);
    for (; next && offsets.size() < most && Consider(*next, offsets);
         next = subscription_.passed.Next(*next + 1)) {
      if (offsets.empty()) cursor_.passed = *next + 1;
    }
    has_seen_all_passed_ = !next && offsets.empty();
    room_ -= offsets.size();
    return Deliver(offsets);
  }

  Refusal TakeNew() {
    const Topic& topic = *subscription_.topic;
    const std::uint64_t end = selection_ != nullptr ? selection_->results.until : topic.next_offset;
    // Only keys and filters make it look further than it takes.
    for (const std::size_t limit : {budget_.messages_left(), kReachedPerStep}) {
      if (next_offset_ >= end || budget_.messages_left() == 0 || room_ == 0) break;
      const auto entries = owner_.history_.ReadTopic(topic, next_offset_, end, limit);
      if (!entries.ok()) return RefuseUnreadable(entries.status());
      for (const TopicEntry& entry : *entries) {
        if (!Reach(entry)) return kAccepted;
        next_offset_ = entry.offset + 1;
        if (has_seen_all_passed_) cursor_.passed = next_offset_;
      }
      next_offset_ = subscription_.NextOwed(entries->size() < limit ? end : next_offset_);
    }
    has_more_ |= next_offset_ < topic.next_offset && room_ > 0;
    return kAccepted;
  }

  // False if the pull has to stop before this message.
  bool Reach(const TopicEntry& entry) {
    if (HasExpiredFor(subscription_, entry, owner_.now_.wall_ms)) {
      if (subscription_.IsOwed(entry.offset)) expired_.push_back(entry);
      return true;
    }
    const std::optional<WantedBy> wanted = Judge(entry.offset);
    if (!wanted) return false;
    if (wanted == WantedBy::kNobody) {
      delivered().set_skipped(delivered().skipped() + 1);
      AddToRuns(*delivered().mutable_skipped_runs(), entry.offset);
      return true;
    }
    const bool key_is_busy =
        entry.key != OrderingKey::kNone &&
        (keys_.contains(entry.key) ||
         (subscription_.HasLease(entry.key) && !followers_.open_keys.contains(entry.key)));
    if (wanted == WantedBy::kOtherFilter || key_is_busy) {
      if (may_wait_) Note(entry.offset, entry.key, 0);
      return may_wait_;
    }
    if (room_ == 0 || !budget_.Take(entry.item)) return false;
    --room_;
    Add({entry.offset, entry}, entry.key, 1);
    return true;
  }

  std::optional<WantedBy> Judge(std::uint64_t offset) {
    if (selection_ == nullptr) return WantedBy::kPull;
    const auto found = selection_->results.by_offset.find(offset);
    if (found != selection_->results.by_offset.end()) return found->second;
    has_more_ = true;
    return std::nullopt;
  }

  // For a message that has been reached before. False if it cannot be judged yet.
  bool Consider(std::uint64_t offset, std::vector<std::uint64_t>& wanted_offsets) {
    const std::optional<WantedBy> wanted = Judge(offset);
    if (wanted == WantedBy::kPull) wanted_offsets.push_back(offset);
    if (wanted == WantedBy::kNobody) Drop(offset);
    return wanted.has_value();
  }

  // What a consumer has tried, or an operator has redriven, does not go without a trace.
  void Drop(std::uint64_t offset) {
    const auto lease = subscription_.leases.find(offset);
    if (IsRedriven(offset) || (lease != subscription_.leases.end() && lease->second.tries() > 0)) {
      return unwanted_.push_back(offset);
    }
    delivered().add_skipped_offsets(offset);
    delivered().set_skipped(delivered().skipped() + 1);
  }

  // As many as fit, of messages that have been reached before.
  Refusal Deliver(const std::vector<std::uint64_t>& offsets) {
    std::vector<OwedEntry> entries;
    ESCROW_RETURN_IF_REFUSED(
        FindOwed(owner_.state_, owner_.history_, subscription_, offsets, entries));
    for (const OwedEntry& owed : entries) {
      if (owed.entry.HasExpired(owner_.now_.wall_ms)) {
        expired_.push_back(owed.entry);
        continue;
      }
      if (!budget_.Take(owed.entry.item)) break;
      const auto found = subscription_.leases.find(owed.offset);
      const Lease lease =
          found != subscription_.leases.end() ? found->second : Lease{.key = owed.entry.key};
      Add(owed, lease.key, lease.attempt + 1, lease.untried);
    }
    return kAccepted;
  }

  void Add(const OwedEntry& owed, OrderingKey key, std::uint32_t attempt,
           std::uint32_t untried = 0) {
    Note(owed.offset, key, attempt);
    v1::Delivery& delivery = AddDelivery(owner_.state_.topics, owed.entry,
                                         *call_.reply.mutable_pull()->mutable_deliveries(), call_);
    delivery.set_attempt(attempt);
    delivery.set_delivery_count(attempt - untried);
    delivery.set_receipt(Receipt{subscription_.id, owed.offset, attempt}.ToString());
  }

  void Note(std::uint64_t offset, OrderingKey key, std::uint32_t attempt) {
    delivered().add_offsets(offset);
    delivered().add_attempts(attempt);
    delivered().add_keys(Raw(key));
    if (key != OrderingKey::kNone) keys_.insert(key);
  }

  void Write() {
    if (!record_.has_delivered() && next_offset_ == subscription_.next_offset) return;
    delivered().set_subscription(Raw(subscription_.id));
    delivered().set_lease_ms(lease_ms_);
    delivered().set_return_on_disconnect(return_on_disconnect_);
    delivered().set_holder(Raw(holder_));
    delivered().set_next_offset(next_offset_);
    if (keys_.empty()) delivered().clear_keys();
    if (delivered().skipped() > 0) {
      delivered().set_filter(static_cast<std::uint32_t>(selection_->skips_as.value()));
      delivered().set_filter_hash(HashFilter(subscription_.filters[delivered().filter()].filter()));
    }
    owner_.writer_.Write(record_);
    for (int i = 0; return_on_disconnect_ && i < delivered().offsets_size(); ++i) {
      if (delivered().attempts(i) > 0)
        owner_.timers_.delivery.Tie(subscription_.id, delivered().offsets(i), call_.session);
    }
  }

  records::Delivered& delivered() { return *record_.mutable_delivered(); }

  Dispatcher& owner_;
  const Subscription& subscription_;
  const SubscriptionTimers& timers_;
  const Selection* const selection_;
  Call& call_;
  const ConnectionId holder_;
  ReplyBudget budget_;
  // For messages that have no lease yet.
  std::size_t room_;
  // Asked once, so one step may go a little over the limit.
  const bool may_wait_;
  FilterCursor cursor_;
  bool has_seen_all_passed_ = false;
  std::uint64_t next_offset_;
  const std::uint32_t lease_ms_;
  const bool return_on_disconnect_;
  const Followers followers_;
  std::size_t next_follower_ = 0;
  bool has_more_ = false;
  records::Record record_;
  absl::flat_hash_set<OrderingKey> keys_;
  std::vector<std::uint64_t> unwanted_;
  std::vector<TopicEntry> expired_;
};

Refusal Dispatcher::Dispatch(const Subscription& subscription, const v1::PullRequest& pull,
                             const Selection* selection, Call& call, bool& has_more) {
  call.reply.mutable_pull();
  has_more = false;
  if (state_.IsDeliveryPaused(subscription.group)) return kAccepted;
  const std::uint32_t allowance = DeliveryAllowance(now_, pressure_, timers_, subscription);
  if (allowance == 0) return kAccepted;
  Batch batch(*this, subscription, pull, allowance, selection, call);
  ESCROW_RETURN_IF_REFUSED(batch.Run());
  ChargeDeliveries(now_, pressure_, timers_, subscription, call.to_load.size());
  if (!call.to_load.empty())
    call.leases = {subscription.id, Millis(LeaseOrDefault(pull.lease_ms()))};
  has_more = batch.has_more();
  return kAccepted;
}

std::vector<std::uint64_t> Dispatcher::ListFollowers(const Subscription& subscription,
                                                     const v1::PullRequest& pull) {
  return FindFollowers(subscription, timers_.delivery.Of(subscription), pull).offsets;
}

Refusal Dispatcher::ListCandidates(const Subscription& subscription,
                                   std::vector<std::uint64_t> followers, const FilterCursor& cursor,
                                   ReplyBudget budget, std::vector<OwedEntry>& candidates,
                                   std::uint64_t& until) {
  const std::size_t most = budget.messages_left();
  std::vector<std::uint64_t> offsets;
  const SubscriptionTimers& timers = timers_.delivery.Of(subscription);
  ListTurns(timers.suspects, cursor.suspects, most / 4, offsets);
  if (!offsets.empty() &&
      retries_.TurnOfSuspect(subscription, offsets.front(),
                             retries_.IsolationOf(subscription, offsets.front())) > now_.steady) {
    offsets.clear();
  }
  followers.resize(std::min(followers.size(), most / 4));
  offsets.insert(offsets.end(), followers.begin(), followers.end());
  ListTurns(timers.available, cursor.available, most, offsets);
  for (auto next = subscription.passed.Next(cursor.passed); next && offsets.size() < most;
       next = subscription.passed.Next(*next + 1)) {
    offsets.push_back(*next);
  }
  ESCROW_RETURN_IF_REFUSED(FindOwed(state_, history_, subscription, offsets, candidates));
  std::erase_if(candidates, [&](const OwedEntry& owed) { return !budget.Take(owed.entry.item); });

  std::vector<TopicEntry> entries;
  until = subscription.NextOwed(subscription.next_offset);
  ESCROW_RETURN_IF_REFUSED(TakeEntries(history_, *subscription.topic, budget, until, entries));
  for (const TopicEntry& entry : entries) {
    if (!HasExpiredFor(subscription, entry, now_.wall_ms))
      candidates.push_back({entry.offset, entry});
  }
  return kAccepted;
}

bool HasRoomToLease(const State& state, const Config& config, const Subscription& subscription) {
  return RoomForLeases(state, config, subscription) > 0;
}

bool HasRoomToWait(const State& state, const Config& config, const Subscription& subscription) {
  return RoomWithin(subscription.waiting_bytes(), config.max_waiting_bytes_per_subscription,
                    state.subscriptions.total_waiting_bytes(), config.max_waiting_bytes,
                    limits::kWaitingBytesOfAny) > 0;
}

}  // namespace escrow::core
