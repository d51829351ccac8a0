#include "broker/core/admission.h"

#include "absl/container/flat_hash_set.h"

namespace escrow::core {

namespace {

Refusal AdmitWithinQuota(const Transactions& transactions, const Principal& principal) {
  const std::uint64_t quota = principal != nullptr ? principal->max_undecided() : 0;
  if (quota == 0 || transactions.by_serial().size() < quota) return kAccepted;
  std::uint64_t undecided = 0;
  for (const auto& [name, group] : transactions.groups()) {
    if (Rights(principal).Owns(name)) undecided += group.undecided;
  }
  if (undecided < quota) return kAccepted;
  return Refuse(v1::Error::LIMIT_REACHED, "access key ", Quote(principal->access_key()),
                " is at its max_undecided quota of ", quota,
                " transactions; `escrowctl txn list` says why they wait");
}

}  // namespace

Refusal Admission::CheckTopicAvailable(const std::string& name, std::size_t also_new) const {
  const Topic* topic = state_.topics.Find(name);
  if (topic != nullptr && !state_.HasEnded(*topic)) return kAccepted;
  if (!config_.auto_create || IsTemporaryName(name)) return RefuseUnknownTopic(name);
  return CheckRoomForTopics(also_new + 1);
}

Refusal Admission::CheckRoomForTopics(std::size_t count) const {
  if (state_.topics.visible_count() + count <= config_.max_topics)
    return pressure_.new_work_refusal;
  return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", config_.max_topics,
                " topics; use one of those or raise --max-topics");
}

Refusal Admission::CheckRoomForTemporaryTopic() const {
  if (Raw(state_.topics.next_id) < limits::kTemporaryTopicIds) return CheckRoomForTopics(1);
  return Refuse(v1::Error::LIMIT_REACHED, "this data directory has had its ",
                limits::kTemporaryTopicIds, " temporary topics; use lasting ones");
}

Refusal Admission::CheckRoomToWrite() const {
  if (pressure_.disk_room < DiskRoom::kOnlyToFreeSpace) return kAccepted;
  return RefuseFullDisk();
}

Refusal Admission::AdmitMessages(const Messages& messages, bool from_outbox) const {
  ESCROW_RETURN_IF_REFUSED(pressure_.new_work_refusal);
  absl::flat_hash_set<absl::string_view> new_topics;
  for (const v1::Message& message : messages) {
    ESCROW_RETURN_IF_REFUSED(AdmitToHolding(message));
    const Topic* topic = state_.topics.Find(message.topic());
    if (topic != nullptr && (from_outbox || !state_.HasEnded(*topic))) continue;
    new_topics.insert(message.topic());
    ESCROW_RETURN_IF_REFUSED(from_outbox && IsTemporaryName(message.topic())
                                 ? CheckRoomForTemporaryTopic()
                                 : CheckTopicAvailable(message.topic(), new_topics.size() - 1));
  }
  return kAccepted;
}

Refusal Admission::AdmitTransaction(const std::string& group, const Principal& key) const {
  const Transactions& transactions = state_.transactions;
  ESCROW_RETURN_IF_REFUSED(AdmitWithinQuota(transactions, key));
  const ProducerGroup* known = transactions.FindGroup(group);
  const bool group_is_full = known && known->undecided >= config_.max_pending_per_group;
  if (!group_is_full && transactions.by_serial().size() < config_.max_pending) {
    return kAccepted;
  }
  return Refuse(v1::Error::LIMIT_REACHED, group_is_full ? "producer group " + group : "the broker",
                " is at its limit of ",
                group_is_full ? config_.max_pending_per_group : config_.max_pending,
                " undecided transactions; `escrowctl txn list` says why they wait");
}

Refusal Admission::AdmitOperations(std::size_t staged, std::size_t more) const {
  const Config& config = config_;
  if (more == 0) return kAccepted;
  if (staged + more > config.max_operations) {
    return Refuse(v1::Error::LIMIT_REACHED, "a transaction may have at most ",
                  config.max_operations,
                  " sends and acks; commit sooner, or raise --max-operations");
  }
  if (state_.transactions.total_operations() + more > config.max_pending_operations) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ",
                  config.max_pending_operations,
                  " undecided sends and acks; `escrowctl txn list` says why they wait");
  }
  return kAccepted;
}

Refusal Admission::AdmitToHolding(const v1::Message& message) const {
  const std::int64_t now_ms = now_.wall_ms;
  if (message.deliver_at_ms() > now_ms + limits::kDelay.count()) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "the delivery time is over ",
                  FormatDuration(limits::kDelay), " ahead; is it a Unix time in milliseconds?");
  }
  const Held& held = state_.held;
  if (held.all().size() < config_.max_held) return kAccepted;
  const Topic* topic = state_.topics.Find(message.topic());
  const bool has_queue =
      topic != nullptr &&
      held.FirstOfKey({.topic = topic->id, .key = HashOrderingKey(message.ordering_key())});
  if (message.deliver_at_ms() <= now_ms && !has_queue) return kAccepted;
  return RefuseToHold();
}

Refusal Admission::AdmitCopy(bool is_delayed, bool frees_space) const {
  if (is_delayed && state_.held.all().size() >= config_.max_held) return RefuseToHold();
  const Refusal& refusal = pressure_.new_work_refusal;
  return frees_space && refusal && refusal->code() == v1::Error::STORAGE_FULL ? kAccepted : refusal;
}

Refusal Admission::CheckRoomForQueues(std::size_t count) const {
  const std::size_t most = config_.max_subscriptions * limits::kQueuesPerSubscription;
  if (count == 0 || state_.subscriptions.total_queues() + count <= most) return kAccepted;
  return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", most,
                " pairs of consumer group and queue; use fewer queues or raise --max-groups");
}

v1::Error Admission::RefuseToHold() const {
  return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", config_.max_held,
                " messages that wait for their time or their ordering key; raise --max-held");
}

v1::Error RefuseFullDisk() {
  return Refuse(v1::Error::RETRY_LATER,
                "the broker's disk is full, and even its reserve is gone; free some space");
}

v1::Error RefuseFenced(const std::string& transactional_id) {
  return Refuse(v1::Error::FENCED, "this producer is fenced: a newer one has the transactional id ",
                transactional_id, "; stop this instance, or give each its own id");
}

Refusal CheckNotFenced(const State& state, ProducerId id) {
  const Producer* producer = state.FindProducer(id);
  if (producer == nullptr || !producer->fenced) return kAccepted;
  return RefuseFenced(producer->transactional_id);
}

}  // namespace escrow::core
