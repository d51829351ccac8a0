#include "broker/core/queues/send_back.h"

#include "broker/core/delivery/dead_letters.h"
#include "broker/core/delivery/expiry.h"
#include "broker/core/delivery/retries.h"

namespace escrow::core {
namespace {

void SetIdentity(records::Entry& entry, EventIdentity identity) {
  entry.set_identity_high(identity.high);
  entry.set_identity_low(identity.low);
}

}  // namespace

Refusal RetryTopics::SendBack(v1::SendBackRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the delay", request.delay_ms(), limits::kLease));
  Failed failed;
  ESCROW_RETURN_IF_REFUSED(Find(request, failed));

  const v1::GroupSettings& settings = state_.SettingsOf(request.group());
  const RetryPolicy policy(settings);
  const Lease tried{.attempt = failed.stored ? failed.stored->retries() + 1 : 0};
  const bool is_exhausted = settings.has_max_attempts() ? policy.IsExhausted(tried)
                                                        : tried.attempt > request.max_retries();
  const bool gives_up = !failed.stored || request.dead_letter() || is_exhausted;
  call.reply.mutable_send_back()->set_dead_letter(gives_up);
  const Subscription& subscription = *failed.subscription;
  // A repeat changes nothing. After a seek the subscription has a new id, and so it is no repeat.
  EventIdentity identity;
  if (failed.entry) {
    identity =
        EventIdentity::Of(gives_up ? kDeadLetterPrefix : kRetryPrefix,
                          absl::StrCat(Raw(subscription.id)), absl::StrCat(failed.entry->offset));
    const auto earlier = history_.FindIdentity(identity);
    if (!earlier.ok()) return RefuseUnreadable(earlier.status());
    if (*earlier) return kAccepted;
  }
  if (gives_up) {
    v1::Death death;
    death.set_cause(is_exhausted ? v1::Death::EXHAUSTED : v1::Death::REJECTED);
    death.set_attempts(tried.attempt);
    return GiveUp(std::move(failed), identity, death);
  }

  // RocketMQ's back-off is the default one without its first two steps.
  const Lease step{.attempt = tried.attempt + (settings.back_off().delays_ms().empty() ? 2 : 0)};
  failed.stored->set_retries(tried.attempt);
  const Millis delay(request.has_delay_ms() ? request.delay_ms() : policy.DelayAfter(step));
  if (failed.entry) call.reply.mutable_send_back()->set_copied_bytes(failed.entry->item.size);
  // The group's oldest message keeps all later ones in the log, so it is copied even when the
  // storage is full.
  const bool is_oldest = failed.entry && failed.entry->offset == subscription.next_offset;
  const std::int64_t expires_at_ms =
      failed.entry ? failed.entry->expires_at_ms : failed.stored->message().expires_at_ms();
  return Retry(request.group(), subscription.topic->name, *std::move(failed.stored), delay,
               is_oldest, identity, expires_at_ms);
}

Refusal RetryTopics::Find(v1::SendBackRequest& request, Failed& failed) {
  if (request.failed_case() == v1::SendBackRequest::FAILED_NOT_SET)
    return Refuse(v1::Error::INVALID_ARGUMENT, "give the message's place, or a copy");
  const std::string topic = request.has_copy()
                                ? request.copy().message().topic()
                                : state_.topics.NameOf(TopicId{request.place().topic_id()});
  failed.subscription = state_.subscriptions.Find(request.group(), topic);
  if (failed.subscription == nullptr || !failed.subscription->by_queue) {
    return Refuse(v1::Error::GROUP_NOT_FOUND, "consumer group ", Quote(request.group()),
                  " does not read the message's topic by queue");
  }
  if (request.has_copy()) {
    Messages messages;
    *messages.Add() = std::move(*request.mutable_copy()->mutable_message());
    ESCROW_RETURN_IF_REFUSED(ValidateMessages(messages));
    messages[0].DiscardUnknownFields();
    *failed.stored.emplace().mutable_message() = std::move(messages[0]);
    failed.stored->set_retries(std::min(request.copy().retries(), std::uint32_t{1} << 30));
    return kAccepted;
  }

  const Topic& read = *failed.subscription->topic;
  const std::uint64_t offset = request.place().offset();
  const auto entries = offset < read.next_offset ? history_.ReadTopic(read, offset, offset + 1, 1)
                                                 : std::vector<TopicEntry>();
  if (!entries.ok()) return RefuseUnreadable(entries.status());
  if (entries->empty())
    return Refuse(v1::Error::TOO_LATE, "topic ", read.name, " has no message at offset ", offset);
  failed.entry = entries->front();
  auto stored = history_.ReadBody(failed.entry->item);
  if (!stored.ok())
    return absl::IsDataLoss(stored.status()) ? kAccepted
                                             : Refusal(RefuseUnreadable(stored.status()));
  failed.stored = *std::move(stored);
  if (!read.has_retries()) {
    failed.stored->clear_retries();
    failed.stored->set_retry_of_offset(offset);
  }
  return kAccepted;
}

Refusal RetryTopics::Retry(const std::string& group, const std::string& source,
                           v1::StoredMessage stored, Millis delay, bool frees_space,
                           EventIdentity identity, std::int64_t expires_at_ms) {
  ESCROW_RETURN_IF_REFUSED(admission_.AdmitCopy(delay > Millis(0), frees_space));
  const std::string topic = absl::StrCat(kRetryPrefix, group);
  const Subscription* retries = state_.subscriptions.Find(group, topic);
  // As with its dead letters, no limit keeps a group from having this one topic.
  if (retries == nullptr) {
    retries = &writer_.AddSubscription(group, topic, writer_.FindOrCreateTopic(topic).next_offset,
                                       {.by_queue = true});
  }
  if (source != topic && !retries->topic->retry_sources.contains(source)) {
    records::Record record;
    record.mutable_queues_set()->set_topic(Raw(retries->topic->id));
    record.mutable_queues_set()->set_retry_source(source);
    writer_.Write(record);
  }
  records::Entry entry;
  entry.set_topic(Raw(retries->topic->id));
  SetIdentity(entry, identity);
  if (delay > Millis(0)) entry.set_deliver_at_ms(now_.wall_ms + delay.count());
  SetExpiry(entry, expires_at_ms);
  return sender_.WriteCopy(std::move(stored), std::move(entry));
}

Refusal RetryTopics::GiveUp(Failed failed, EventIdentity identity, const v1::Death& death) {
  const Subscription& subscription = *failed.subscription;
  const Topic& letters = OpenDeadLetters(state_, writer_, subscription.group);
  // A letter names the message's own topic, if that is known and the group still reads it.
  TopicEntry letter{.offset = letters.next_offset,
                    .origin_topic = subscription.topic->id,
                    .origin_offset = failed.entry ? failed.entry->offset : 0};
  if (failed.stored && subscription.topic->has_retries()) {
    if (const Subscription* home =
            state_.subscriptions.Find(subscription.group, failed.stored->message().topic())) {
      letter.origin_topic = home->topic->id;
      letter.origin_offset = failed.stored->retry_of_offset();
    }
  }
  if (!failed.entry) {
    ESCROW_RETURN_IF_REFUSED(admission_.AdmitCopy(/*is_delayed=*/false, /*frees_space=*/false));
    records::Entry entry;
    letter.SaveTo(entry, letters.id);
    *entry.mutable_death() = death;
    failed.stored->set_retries(std::max(failed.stored->retries(), 1U));
    return sender_.WriteCopy(*std::move(failed.stored), std::move(entry));
  }
  letter.item = failed.entry->item;
  records::Record record;
  records::DeadLettered& dead = *record.mutable_dead_lettered();
  dead.set_subscription(Raw(subscription.id));
  dead.add_offsets(failed.entry->offset);
  letter.SaveTo(*dead.add_entries(), letters.id);
  SetIdentity(*dead.mutable_entries(0), identity);
  *dead.mutable_entries(0)->mutable_death() = death;
  writer_.Write(record);
  return kAccepted;
}

}  // namespace escrow::core
