#include "broker/core/apply/checkpoint.h"

#include "broker/core/apply/progress.h"

namespace escrow::core {
namespace {

constexpr std::size_t kHalvesPerChunk = 1024;
// Other things count towards a chunk at about this rate.
constexpr std::size_t kBytesPerHalf = 64;

void Save(const Topic& topic, records::CheckpointHead::Topic& out) {
  out.mutable_created()->set_id(Raw(topic.id));
  out.mutable_created()->set_name(topic.name);
  out.set_created_at_ms(topic.created_at_ms);
  out.set_first_offset(topic.first_offset);
  out.set_gapless_from(topic.gapless_from);
  out.set_next_offset(topic.next_offset);
  out.set_expiring_until(topic.expiring_until);
  out.set_read_by_queue(topic.is_read_by_queue);
  for (const std::string& source : topic.retry_sources) out.add_retry_sources(source);
  if (topic.queues == limits::kDefaultQueues && topic.read_queues == limits::kDefaultQueues) return;
  out.set_queues(topic.queues);
  out.set_read_queues(topic.read_queues);
}

void Save(ProducerId id, const Producer& producer, records::CheckpointHead::Producer& out) {
  out.mutable_registered()->set_id(Raw(id));
  out.mutable_registered()->set_group(producer.group);
  out.mutable_registered()->set_transactional_id(producer.transactional_id);
  out.set_fenced(producer.fenced);
  out.set_last_xa_call(producer.last_xa_call);
  out.set_last_xa_call_hash(producer.last_xa_call_hash);
  out.set_floor(producer.used.floor());
  for (const auto& [first, end] : producer.used.ranges()) {
    out.add_seen(first);
    out.add_seen(end);
  }
}

void Save(const Transaction& transaction, const Producer& producer, const TransactionTimers& timers,
          Moment now, records::CheckpointChunk::Transaction& out) {
  records::Staged& staged = *out.mutable_staged();
  SetId(*staged.mutable_id(), transaction.id);
  for (const Half& half : transaction.halves) half.SaveTo(*staged.add_halves());
  // After a restart every producer is a newcomer, for whom an unattended one is due at once.
  const Deadline due = timers.Of(transaction).due;
  if (due != kNever && !timers.IsUnattended(transaction)) {
    staged.set_check_after_ms(now.MillisUntil(due));
  }
  if (producer.group.empty()) staged.set_group(transaction.group->name);
  out.set_prepared_at_ms(transaction.prepared_at_ms);
  staged.set_guarded(transaction.guarded());
  if (const GuardId& guard = transaction.scope->guard) staged.set_guard(*guard);
  staged.set_sender(Raw(transaction.sender));
  staged.set_unverified(transaction.unverified);
  staged.set_open(transaction.open);
  staged.set_coordinated(transaction.coordinated);
  if (transaction.acks) *staged.mutable_acks() = transaction.acks->by_subscription;
  if (transaction.halves.empty() || transaction.halves.front().half_offset != transaction.serial) {
    staged.mutable_marker()->set_offset(transaction.serial);
  }
  out.set_checks(transaction.checks);
  out.set_parked(transaction.parked);
  out.set_damaged(transaction.damaged);
  if (transaction.detail) out.set_detail(*transaction.detail);
  if (transaction.rollback) {
    out.mutable_rollback_unconfirmed()->set_grace_ms(
        now.MillisUntil(timers.graces.Get(transaction.serial)));
    out.set_rollback_by(transaction.rollback->by);
  }
}

void Save(const HeldMessage& message, records::CheckpointChunk::Held& out) {
  SetId(*out.mutable_id(), message.id.transaction);
  out.set_part(message.id.part);
  out.set_group(*message.group);
  message.half.SaveTo(*out.mutable_entry());
}

void SaveSettings(const auto& by_group, auto& out) {
  for (const auto& [group, settings] : by_group) {
    auto& configured = *out.Add();
    configured.set_group(group);
    *configured.mutable_settings() = settings;
  }
}

void SaveHead(const State& state, records::CheckpointHead& head) {
  for (const auto& [name, topic] : state.topics.by_name()) Save(*topic, *head.add_topics());
  for (const auto& [name, deleted] : state.topics.deleted) {
    records::TopicCreated& saved = *head.add_deleted_topics();
    saved.set_id(Raw(deleted.id));
    saved.set_name(name);
    saved.set_first_offset(deleted.next_offset);
  }
  head.set_next_topic_id(Raw(state.topics.next_id));
  head.set_floor(ToInteger(state.floor));
  *head.mutable_paused() = state.paused;
  SaveSettings(state.group_settings, *head.mutable_groups());
  SaveSettings(state.check_settings, *head.mutable_producer_groups());
  head.mutable_audit()->Add(state.audit.entries().begin(), state.audit.entries().end());
  for (const auto& [id, producer] : state.producers) Save(id, producer, *head.add_producers());
  for (const auto& [name, branch] : state.branches.by_name()) *head.add_branches() = branch;
  for (const auto& [id, attachment] : state.attachments.all())
    SaveAttachment(id, attachment, *head.add_attachments());
  for (const auto& [key, subscription] : state.subscriptions.by_key()) {
    SavePosition(*subscription, *head.add_subscriptions());
  }
}

}  // namespace

void Checkpoint::Next(const State& state, const Timers& timers, Moment now,
                      records::Record& record) {
  if (!std::exchange(has_head_, true)) {
    SaveHead(state, *record.mutable_checkpoint_head());
    for (const auto& [key, subscription] : state.subscriptions.by_key()) {
      if (HasBacklog(*subscription)) subscriptions_left_.push_back(key);
    }
    end_serial_ = state.topics.Get(kHalfTopic).next_offset;
    return;
  }
  records::CheckpointChunk& chunk = *record.mutable_checkpoint_chunk();
  const Transactions::BySerial& all = state.transactions.by_serial();
  auto next = all.lower_bound(next_serial_);
  const auto end = all.lower_bound(end_serial_);
  std::size_t halves = 0;
  for (; next != end && halves < kHalvesPerChunk; ++next) {
    const Transaction& transaction = *next->second;
    Save(transaction, state.producers.at(transaction.id.producer), timers.transactions, now,
         *chunk.add_transactions());
    halves += std::max<std::size_t>(transaction.operations(), 1);
    next_serial_ = next->first + 1;
  }
  auto held = state.held.all().lower_bound(next_held_);
  const auto held_end = state.held.all().lower_bound(end_serial_);
  for (; held != held_end && halves < kHalvesPerChunk; ++held, ++halves) {
    Save(held->second, *chunk.add_held());
    next_held_ = held->first + 1;
  }
  for (; !subscriptions_left_.empty() && halves < kHalvesPerChunk; subscriptions_left_.pop_back()) {
    const auto found = state.subscriptions.by_key().find(subscriptions_left_.back());
    if (found == state.subscriptions.by_key().end()) continue;
    SaveBacklog(*found->second, timers.delivery.Of(*found->second), now,
                *chunk.add_subscriptions());
    halves += 1 + found->second->leases.size() + (found->second->waiting_bytes() / kBytesPerHalf);
  }
  done_ = next == end && held == held_end && subscriptions_left_.empty();
  chunk.set_last(done_);
  chunk.set_head_batch(ToInteger(position_));
}

}  // namespace escrow::core
