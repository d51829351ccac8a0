#include "broker/core/delivery/subscribe.h"

#include <algorithm>

#include "broker/core/delivery/read.h"

namespace escrow::core {

namespace {

// Between two pulls of a consumer that is still there.
constexpr Millis kLongestPauseOfConsumer = std::chrono::seconds(5);

Refusal ValidateNames(const std::string& group, const std::string& topic) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", group));
  return ValidateTopicToRead(topic);
}

Refusal CheckNotTemporary(const std::string& topic) {
  if (!IsTemporaryName(topic)) return kAccepted;
  return Refuse(v1::Error::IN_USE, "topic ", topic,
                " is temporary, and only the groups that its owner attaches may read it");
}

Refusal CheckMayPull(const State& state, const Subscription& subscription, const std::string& owner,
                     bool by_queue) {
  if (state.attachments.all().empty() && !subscription.has_lifetime()) return kAccepted;
  const AttachTarget target = AttachTarget::Of(subscription.group, subscription.topic->name);
  const bool is_temporary = subscription.lifetime.temporary();
  const char* cause = nullptr;
  if (is_temporary || state.attachments.IsExclusive(target)) {
    if (!by_queue && state.attachments.Find({target, HashOwner(owner)}) != nullptr)
      return kAccepted;
    cause = is_temporary ? " is temporary, and serves only the consumers that are attached to it"
                         : " has an exclusive consumer";
  } else if (by_queue &&
             (subscription.has_lifetime() || !state.attachments.OwnersOf(target).empty())) {
    cause = " is for consumers with leases, which RocketMQ's classic clients cannot be";
  }
  if (cause == nullptr) return kAccepted;
  return Refuse(v1::Error::IN_USE, "consumer group ", subscription.group, " on topic ",
                subscription.topic->name, cause, "; use another group");
}

}  // namespace

Refusal CheckLasts(const Subscription& subscription) {
  if (!subscription.lifetime.temporary()) return kAccepted;
  return Refuse(v1::Error::IN_USE, "consumer group ", subscription.group, " on topic ",
                subscription.topic->name,
                " is temporary, and its messages end with its consumers; close those first, or use "
                "another group");
}

Refusal CheckMayAddTopic(const State& state, const std::string& group, const std::string& topic,
                         const std::optional<records::Lifetime>& lifetime) {
  const std::string dead_letters = absl::StrCat(kDeadLetterPrefix, group);
  if (topic == dead_letters) return kAccepted;
  const Subscription* other = state.subscriptions.FirstOfGroup(group);
  if (other == nullptr) other = state.subscriptions.Find(group, dead_letters);
  if (other == nullptr || (!lifetime && !other->has_lifetime())) return kAccepted;
  if (lifetime && other->has_lifetime() && lifetime->definition() == 0 &&
      other->lifetime.definition() == 0) {
    return kAccepted;
  }
  const char* kind = other->lifetime.temporary() ? "temporary" : "defined by its consumers";
  return Refuse(v1::Error::IN_USE, "consumer group ", group, " is ",
                other->has_lifetime() ? kind : "a lasting one", ", and cannot read topic ", topic,
                " in this way too; use another group");
}

Refusal Subscriber::Subscribe(const std::string& group, const std::string& topic,
                              const v1::Start& start, bool by_queue,
                              const Subscription*& subscription, const std::string& owner) {
  ESCROW_RETURN_IF_REFUSED(ValidateNames(group, topic));
  ESCROW_RETURN_IF_REFUSED(ValidateLength("the owner", owner, limits::kOwner));
  if (by_queue && topic == absl::StrCat(kDeadLetterPrefix, group)) {
    return Refuse(v1::Error::IN_USE,
                  "a group cannot read its own dead letters by queue; read them with another "
                  "group, or use `escrowctl dlq redrive`");
  }
  subscription = state_.subscriptions.Find(group, topic);
  if (subscription != nullptr) {
    ESCROW_RETURN_IF_REFUSED(CheckMayPull(state_, *subscription, owner, by_queue));
    if (subscription->by_queue != by_queue) ESCROW_RETURN_IF_REFUSED(ChangeKind(subscription));
  } else if (owner.empty()) {
    ESCROW_RETURN_IF_REFUSED(CreateOnFirstUse(group, topic, start, by_queue, subscription));
  } else {
    // Or a temporary group that has ended would come back as a lasting one.
    const Topic* read = state_.topics.Find(topic);
    return read == nullptr || state_.HasEnded(*read) ? RefuseUnknownTopic(topic)
                                                     : RefuseUnknownGroup(group, topic);
  }
  if (by_queue)
    timers_.delivery.Of(*subscription).attended_until = now_.steady + limits::kQueueConsumerSilence;
  return kAccepted;
}

Refusal Subscriber::CreateOnFirstUse(const std::string& group, const std::string& topic,
                                     const v1::Start& start, bool by_queue,
                                     const Subscription*& subscription) {
  // A group that an operator has made needs nobody's leave for its own retries.
  if (topic == absl::StrCat(kRetryPrefix, group) && !state_.subscriptions.OfGroup(group).empty()) {
    if (state_.topics.Find(topic) == nullptr)
      ESCROW_RETURN_IF_REFUSED(admission_.CheckRoomForTopics(1));
  } else {
    ESCROW_RETURN_IF_REFUSED(admission_.CheckTopicAvailable(topic));
    if (!config_.auto_create) return RefuseUnknownGroup(group, topic);
  }
  return Create(group, topic, start, by_queue, subscription);
}

Refusal Subscriber::OpenTopic(const std::string& topic) {
  ESCROW_RETURN_IF_REFUSED(ValidateTopicToRead(topic));
  ESCROW_RETURN_IF_REFUSED(admission_.CheckTopicAvailable(topic));
  ESCROW_RETURN_IF_REFUSED(CheckNotTemporary(topic));
  writer_.FindOrCreateTopic(topic);
  return kAccepted;
}

Refusal Subscriber::CreateGroup(const v1::CreateGroupRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateNames(request.group(), request.topic()));
  const Subscription* subscription = state_.subscriptions.Find(request.group(), request.topic());
  call.reply.mutable_create_group()->set_created(subscription == nullptr);
  if (subscription != nullptr) return CheckLasts(*subscription);
  ESCROW_RETURN_IF_REFUSED(admission_.CheckTopicAvailable(request.topic()));
  return Create(request.group(), request.topic(), request.start(), /*by_queue=*/false,
                subscription);
}

Refusal Subscriber::Create(const std::string& group, const std::string& topic,
                           const v1::Start& start, bool by_queue,
                           const Subscription*& subscription) {
  ESCROW_RETURN_IF_REFUSED(CheckNotTemporary(topic));
  if (IsTemporaryName(group)) return RefuseUnknownGroup(group, topic);
  ESCROW_RETURN_IF_REFUSED(CheckMayAddTopic(state_, group, topic, std::nullopt));
  std::uint64_t offset = 0;
  ESCROW_RETURN_IF_REFUSED(Admit(topic, start, by_queue, offset));
  subscription = &writer_.AddSubscription(group, topic, offset, {.by_queue = by_queue});
  return kAccepted;
}

Refusal Subscriber::Admit(const std::string& topic, const v1::Start& start, bool by_queue,
                          std::uint64_t& offset) const {
  if (state_.subscriptions.by_key().size() >= config_.max_subscriptions) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ",
                  config_.max_subscriptions,
                  " pairs of consumer group and topic; use one of those or raise --max-groups");
  }
  const Topic* existing = state_.topics.Find(topic);
  if (by_queue) {
    ESCROW_RETURN_IF_REFUSED(admission_.CheckRoomForQueues(
        existing != nullptr ? existing->read_queues : limits::kDefaultQueues));
  }
  return ResolveStart(history_, existing != nullptr ? *existing : state_.topics.Draft(topic), start,
                      offset);
}

Refusal Subscriber::ChangeKind(const Subscription*& subscription) {
  const Subscription& old = *subscription;
  // Consumers with leases would not come for the retries.
  const Subscription* retries =
      state_.subscriptions.Find(old.group, absl::StrCat(kRetryPrefix, old.group));
  const bool has_retries = old.by_queue && retries != nullptr && retries != &old &&
                           retries->by_queue && retries->lag() > 0;
  const bool is_uneven = HasBacklog(old) || old.highest_offset() > old.next_offset;
  if (HasConsumer(old) || is_uneven || has_retries) {
    return Refuse(v1::Error::IN_USE, "consumer group ", old.group, " reads topic ", old.topic->name,
                  old.by_queue ? " by queue, as RocketMQ's classic clients do"
                               : " with leases, which RocketMQ's classic clients cannot",
                  "; use another group, or let its consumers catch up and then stop them all");
  }
  if (!old.by_queue)
    ESCROW_RETURN_IF_REFUSED(admission_.CheckRoomForQueues(old.topic->read_queues));
  subscription = &writer_.AddSubscription(old.group, old.topic->name, old.next_offset,
                                          {.replaces = old.id, .by_queue = !old.by_queue});
  return kAccepted;
}

bool Subscriber::HasConsumer(const Subscription& subscription) const {
  const SubscriptionTimers& timers = timers_.delivery.Of(subscription);
  const auto is_recent = [&](Deadline until) {
    return until != Deadline() && until + kLongestPauseOfConsumer > now_.steady;
  };
  const auto is_held = [&](const auto& lock) {
    return lock.second > now_.steady && subscription.ProgressOf(lock.first).locked_by != 0;
  };
  return has_waiting_pulls_(subscription) ||
         std::ranges::any_of(timers.filters_used_until, is_recent) ||
         std::ranges::any_of(timers.locked_until, is_held);
}

}  // namespace escrow::core
