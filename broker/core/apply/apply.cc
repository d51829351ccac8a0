#include "broker/core/apply/apply.h"

#include <glog/logging.h>

#include "broker/core/apply/progress.h"
#include "broker/core/base/config.h"

namespace escrow::core {
namespace {

class Applier {
 public:
  Applier(std::int64_t at_ms, Moment now, State& state, Timers& timers)
      : at_ms_(at_ms), now_(now), state_(state), timers_(timers) {}

  void On(const records::Sent& sent) {
    Use(IdOf(sent.id()));
    for (const records::Entry& entry : sent.released()) {
      if (entry.held()) state_.topics.Extend(kHalfTopic, entry.offset());
    }
    ReleaseOrHold(IdOf(sent.id()), sent.group(), sent.released(), true);
  }

  void On(const records::Staged& staged) {
    Use(IdOf(staged.id()));
    if (staged.has_marker()) state_.topics.Extend(kHalfTopic, staged.marker().offset());
    for (const records::Entry& half : staged.halves()) {
      state_.topics.Extend(kHalfTopic, half.offset());
    }
    for (const records::Acked& acked : staged.acks()) progress_.Stage(acked);
    Transaction* transaction =
        staged.continues() ? state_.transactions.Find(IdOf(staged.id())) : &Begin(staged, at_ms_);
    // During recovery it may be one that a later chunk of the checkpoint brings.
    if (transaction == nullptr) return;
    AddOperations(*transaction, staged);
    if (transaction->open && !staged.open()) state_.transactions.Close(*transaction);
    Schedule(*transaction, After(staged.check_after_ms()), false);
  }

  void On(const records::Op& op) {
    state_.topics.Extend(kOpTopic, op.offset());
    // During recovery it may be one that a later chunk of the checkpoint brings, or would have.
    if (Transaction* transaction = state_.transactions.Find(IdOf(op.id()))) On(op, *transaction);
    if (op.has_recalled()) EndHold(op.recalled().half_offset());
    if (!op.has_decided()) return;
    Use(IdOf(op.id()));
    ReleaseOrHold(IdOf(op.id()), op.decided().group(), op.decided().messages(),
                  op.decided().outcome() == v1::OUTCOME_COMMIT);
    progress_.Settle(op.decided());
  }

  void On(const records::Branched& branched) {
    if (branched.has_call()) {
      const TransactionId call = IdOf(branched.call());
      Use(call);
      state_.producers.at(call.producer).last_xa_call = call.sequence;
      state_.producers.at(call.producer).last_xa_call_hash = branched.call_hash();
    }
    if (branched.has_now()) On(branched.now());
    if (!branched.has_gone()) return;
    state_.branches.Remove(NameOf(branched.gone()));
    timers_.branches.Set(NameOf(branched.gone()), kNever);
  }

  void On(const records::Released& released) {
    for (const std::uint64_t half_offset : released.half_offsets()) EndHold(half_offset);
    for (const records::Entry& entry : released.entries()) progress_.Release(entry);
  }

  Producer& On(const records::ProducerRegistered& registered, bool fenced = false) {
    const ProducerId id{registered.id()};
    if (!registered.transactional_id().empty() && !fenced) {
      const auto [instance, is_first] =
          state_.instances.try_emplace({registered.group(), registered.transactional_id()}, id);
      if (!is_first) state_.producers.at(std::exchange(instance->second, id)).fenced = true;
    }
    timers_.producers[id] = {.last_active = now_.steady};
    return state_.producers[id] = {.group = registered.group(),
                                   .transactional_id = registered.transactional_id(),
                                   .fenced = fenced};
  }

  void On(const records::ProducersExpired& expired) {
    for (const std::uint64_t id : expired.ids()) {
      const Producer gone = state_.producers.extract(ProducerId{id}).mapped();
      timers_.producers.erase(ProducerId{id});
      if (!gone.fenced) state_.instances.erase({gone.group, gone.transactional_id});
    }
  }

  Topic& On(const records::TopicCreated& created) {
    if (IsTemporaryName(created.name()))
      timers_.attachments.ended_topics.insert(TopicId{created.id()});
    return state_.topics.Add({.id = TopicId{created.id()},
                              .name = created.name(),
                              .created_at_ms = at_ms_,
                              .first_offset = created.first_offset(),
                              .gapless_from = created.first_offset(),
                              .next_offset = created.first_offset(),
                              .is_read_by_queue = created.first_offset() > 0});
  }

  void On(const records::TopicDeleted& deleted) {
    const TopicId id{deleted.id()};
    DetachAll({.topic = state_.topics.Get(id).name});
    timers_.attachments.ended_topics.erase(id);
    timers_.delivery.OnDeleted(id);
    state_.topics.Remove(id);
  }

  void On(const records::Unsubscribed& unsubscribed) {
    const Subscription gone = progress_.Remove(SubscriptionId{unsubscribed.subscription()});
    DetachAll({gone.group, gone.topic->name});
    if (!gone.lifetime.temporary()) return;
    state_.topics.Get(gone.topic->id)
        .NoteReadByEnded(gone.generations.back().first_offset(), gone.next_offset);
  }

  void On(const records::Attached& attached) {
    const AttachmentId id{{attached.group(), attached.topic()}, OwnerId{attached.owner()}};
    state_.attachments.Put(id, {.exclusive = attached.exclusive(),
                                .linger_ms = attached.linger_ms(),
                                .access_key = attached.access_key()});
    timers_.attachments.Add(id);
    if (attached.group().empty())
      timers_.attachments.ended_topics.erase(state_.topics.Find(attached.topic())->id);
  }

  void On(const records::Detached& detached) {
    Detach({{detached.group(), detached.topic()}, OwnerId{detached.owner()}});
    if (detached.group().empty())
      timers_.attachments.ended_topics.insert(state_.topics.Find(detached.topic())->id);
  }

  void On(const records::QueuesSet& set) {
    Topic& topic = state_.topics.Get(TopicId{set.topic()});
    topic.is_read_by_queue |= set.read_by_queue();
    if (!set.retry_source().empty()) topic.retry_sources.insert(set.retry_source());
    if (set.queues() == 0) return;
    topic.queues = set.queues();
    // Queues can go while no message is in them, and no group has come anywhere in them.
    const auto reads_by_queue = [&](SubscriptionId id) {
      return state_.subscriptions.Get(id).by_queue;
    };
    const bool may_shrink =
        topic.next_offset == 0 || (topic.first_offset == topic.next_offset &&
                                   std::ranges::none_of(topic.subscriptions, reads_by_queue));
    topic.read_queues = may_shrink ? topic.queues : std::max(topic.read_queues, topic.queues);
    for (const SubscriptionId id : topic.subscriptions) {
      Subscription& reader = state_.subscriptions.Get(id);
      if (reader.by_queue) state_.subscriptions.AddQueues(reader, topic.read_queues);
    }
  }

  void On(const records::GroupConfigured& configured) {
    Configure(state_.group_settings, configured);
  }

  void On(const records::ChecksConfigured& configured) {
    Configure(state_.check_settings, configured);
  }

  void On(const records::Paused& paused) {
    if (paused.receipt_salt() != 0) {
      progress_.ChangeIds(paused.receipt_salt());
      state_.transactions.ChangeSubscriptionIds(paused.receipt_salt());
    }
    state_.paused = paused;
    state_.paused.clear_receipt_salt();
  }

  void On(const records::Moved& moved) {
    for (const records::Moved::Body& body : moved.bodies()) {
      if (TopicId{body.entry().topic()} != kHalfTopic) continue;
      // As with an op, it may be one that a later chunk of the checkpoint brings.
      if (HeldMessage* held = state_.held.Find(body.entry().offset())) {
        held->half.body = BodyOf(body.entry());
      } else if (Transaction* transaction = state_.transactions.Find(IdOf(body.owner()))) {
        transaction->HalfAt(body.entry().offset()).body = BodyOf(body.entry());
      }
    }
  }

  void On(const records::Trimmed& trimmed) {
    state_.floor = LogPosition{trimmed.floor()};
    for (const records::Trimmed::Topic& left : trimmed.topics()) {
      Topic& topic = state_.topics.Get(TopicId{left.id()});
      topic.first_offset = left.first_offset();
      topic.gapless_from = left.gapless_from();
      // Held messages do not count, since a later chunk of the checkpoint may bring them.
      if (topic.first_offset == topic.next_offset) topic.retry_sources.clear();
      for (const SubscriptionId id : topic.subscriptions) {
        Subscription& reader = state_.subscriptions.Get(id);
        if (reader.next_offset >= topic.first_offset) continue;
        state_.subscriptions.Advance(reader, topic.first_offset);
        reader.acked_ahead =
            std::min(reader.acked_ahead, reader.highest_offset() - reader.next_offset);
      }
    }
    for (const records::Trimmed::Loss& loss : trimmed.losses()) progress_.On(loss);
  }

  void On(const records::CheckpointChunk& chunk) {
    for (const auto& saved : chunk.transactions()) {
      if (state_.transactions.Find(IdOf(saved.staged().id())) != nullptr) continue;
      Transaction& transaction = Begin(saved.staged(), saved.prepared_at_ms());
      AddOperations(transaction, saved.staged());
      transaction.checks = saved.checks();
      transaction.damaged = saved.damaged();
      state_.transactions.SetDetail(transaction, saved.detail());
      if (saved.has_rollback_unconfirmed()) {
        BeginGrace(transaction, saved.rollback_unconfirmed(), saved.rollback_by());
      }
      Schedule(transaction, After(saved.staged().check_after_ms()), saved.parked());
    }
    for (const auto& saved : chunk.held()) {
      Hold({IdOf(saved.id()), saved.part()}, saved.group(), saved.entry());
    }
    for (const auto& saved : chunk.subscriptions()) progress_.Complete(saved);
  }

  void On(const records::CheckpointHead& head) {
    for (const auto& saved : head.topics()) {
      Topic& topic = On(saved.created());
      topic.created_at_ms = saved.created_at_ms();
      topic.first_offset = saved.first_offset();
      topic.gapless_from = saved.gapless_from();
      topic.next_offset = saved.next_offset();
      topic.expiring_until = saved.expiring_until();
      topic.is_read_by_queue = saved.read_by_queue();
      topic.retry_sources.insert(saved.retry_sources().begin(), saved.retry_sources().end());
      if (saved.queues() == 0) continue;
      topic.queues = saved.queues();
      topic.read_queues = saved.read_queues();
    }
    for (const records::TopicCreated& deleted : head.deleted_topics())
      state_.topics.deleted[deleted.name()] = {TopicId{deleted.id()}, deleted.first_offset()};
    state_.topics.next_id = TopicId{head.next_topic_id()};
    state_.floor = LogPosition{head.floor()};
    state_.paused = head.paused();
    for (const records::GroupConfigured& configured : head.groups()) On(configured);
    for (const records::ChecksConfigured& configured : head.producer_groups()) On(configured);
    for (const v1::AuditEntry& entry : head.audit()) state_.audit.Restore(entry);
    for (const records::Branch& branch : head.branches()) On(branch);
    for (const auto& saved : head.producers()) {
      Producer& producer = On(saved.registered(), saved.fenced());
      producer.last_xa_call = saved.last_xa_call();
      producer.last_xa_call_hash = saved.last_xa_call_hash();
      SequenceSet& used = producer.used = SequenceSet(saved.floor());
      for (int i = 0; i + 1 < saved.seen_size(); i += 2) used.Add(saved.seen(i), saved.seen(i + 1));
    }
    for (const auto& saved : head.subscriptions()) progress_.Restore(saved);
    for (const records::Attached& attached : head.attachments()) On(attached);
  }

 private:
  void On(const records::Op& op, Transaction& transaction) {
    switch (op.kind_case()) {
      case records::Op::kDecided:
        End(transaction);
        break;
      case records::Op::kChecked:
        transaction.checks = op.checked().attempt();
        Schedule(transaction, After(op.checked().retry_ms()), false);
        break;
      case records::Op::kUnknown:
        state_.transactions.SetDetail(transaction, op.unknown().detail());
        Schedule(transaction, After(op.unknown().retry_ms()), false);
        break;
      case records::Op::kParked:
        transaction.damaged = !op.parked().damage().empty();
        if (transaction.damaged) state_.transactions.SetDetail(transaction, op.parked().damage());
        Schedule(transaction, now_.steady, true);
        break;
      case records::Op::kCheckRequested:
        transaction.damaged = false;
        Schedule(transaction, now_.steady, false);
        break;
      case records::Op::kRollbackUnconfirmed:
        if (!transaction.rollback) BeginGrace(transaction, op.rollback_unconfirmed(), op.by());
        Schedule(transaction, timers_.transactions.Of(transaction).due, transaction.damaged);
        break;
      case records::Op::kRecalled:
      case records::Op::kVoted:
      case records::Op::kForgotten:
      case records::Op::kResent:
      case records::Op::kDismissed:
      case records::Op::kConflict:
      case records::Op::KIND_NOT_SET:
        break;
    }
  }

  void Detach(const AttachmentId& id) {
    timers_.attachments.Remove(id);
    state_.attachments.Remove(id);
  }

  void DetachAll(const AttachTarget& target) {
    while (!state_.attachments.OwnersOf(target).empty())
      Detach({target, state_.attachments.OwnersOf(target).begin()->first.owner});
  }

  void BeginGrace(Transaction& transaction, const records::Op::RollbackUnconfirmed& rollback,
                  const std::string& by) {
    transaction.rollback = std::make_unique<UnconfirmedRollback>(UnconfirmedRollback{by});
    timers_.transactions.graces.Set(transaction.serial, After(rollback.grace_ms()));
  }

  void Schedule(Transaction& transaction, Deadline due, bool parked) {
    transaction.parked = parked;
    timers_.transactions.Schedule(transaction, due);
  }

  void On(const records::Branch& branch) {
    state_.branches.Put(branch);
    timers_.branches.Set(NameOf(branch.xid()), StateOf(branch) == v1::BRANCH_STATE_ROLLBACK_ONLY
                                                   ? now_.EndOf(branch.decision().decided_at_ms(),
                                                                ToMillis(limits::kRollbackOnlyKept))
                                                   : kNever);
  }

  static void Configure(auto& by_group, const auto& configured) {
    by_group[configured.group()] = configured.settings();
    if (configured.settings().ByteSizeLong() == 0) by_group.erase(configured.group());
  }

  Deadline After(std::uint32_t wait_ms) const { return now_.EndOf(at_ms_, wait_ms); }

  void Use(TransactionId id) {
    state_.producers.at(id.producer).used.Add(id.sequence, id.sequence + 1);
    timers_.producers.at(id.producer).last_active = now_.steady;
  }

  void ReleaseOrHold(TransactionId id, const std::string& group, const Entries& entries,
                     bool commit) {
    for (std::uint32_t part = 0; const records::Entry& entry : entries) {
      if (entry.held()) Hold({id, part}, group, entry);
      if (TakesEffect(entry, commit) && HasOffset(entry)) progress_.Release(entry);
      ++part;
    }
  }

  void Hold(MessageId id, const std::string& group, const records::Entry& entry) {
    if (state_.held.Find(entry.offset()) != nullptr) return;
    const Producer* producer = state_.FindProducer(id.transaction.producer);
    state_.held.Add(id, Half::From(entry),
                    group.empty() && producer != nullptr ? producer->group : group);
    ++state_.topics.Get(TopicId{entry.topic()}).held;
  }

  void EndHold(std::uint64_t half_offset) {
    const HeldMessage* held = state_.held.Find(half_offset);
    if (held == nullptr) return;
    --state_.topics.Get(held->half.topic).held;
    state_.held.Remove(half_offset);
  }

  void AddOperations(Transaction& transaction, const records::Staged& staged) {
    state_.transactions.AddOperations(transaction, staged);
    for (const records::Entry& half : staged.halves()) {
      state_.held.JoinKeyQueue(Half::From(half), transaction.id);
      ++state_.topics.Get(TopicId{half.topic()}).pending_halves;
    }
  }

  // Without its operations.
  Transaction& Begin(const records::Staged& staged, std::int64_t prepared_at_ms) {
    auto transaction = std::make_unique<Transaction>();
    transaction->id = IdOf(staged.id());
    transaction->serial = (staged.has_marker() ? staged.marker() : staged.halves(0)).offset();
    transaction->prepared_at_ms = prepared_at_ms;
    transaction->sender = ClientId{staged.sender()};
    transaction->unverified = staged.unverified();
    transaction->open = staged.open();
    transaction->coordinated = staged.coordinated();
    Producer& producer = state_.producers.at(transaction->id.producer);
    ++producer.undecided;
    Transaction& begun = state_.transactions.Add(
        std::move(transaction), staged.group().empty() ? producer.group : staged.group(),
        staged.guarded() ? GuardId(staged.guard()) : std::nullopt);
    timers_.transactions.Add(begun);
    return begun;
  }

  void End(Transaction& transaction) {
    for (const Half& half : transaction.halves) {
      --state_.topics.Get(half.topic).pending_halves;
      state_.held.LeaveKeyQueue(half);
    }
    --state_.producers.at(transaction.id.producer).undecided;
    timers_.transactions.Remove(transaction);
    state_.transactions.Remove(transaction);
  }

  const std::int64_t at_ms_;
  const Moment now_;
  State& state_;
  Timers& timers_;
  Progress progress_{at_ms_, now_, state_, timers_.delivery};
};

}  // namespace

void Apply(const records::Record& record, Moment now, State& state, Timers& timers) {
  using records::Record;
  Applier applier(record.at_ms(), now, state, timers);
  Progress progress(record.at_ms(), now, state, timers.delivery);
  // clang-format off
  switch (record.kind_case()) {
    case Record::kSent: applier.On(record.sent()); break;
    case Record::kStaged: applier.On(record.staged()); break;
    case Record::kOp: applier.On(record.op()); break;
    case Record::kBranched: applier.On(record.branched()); break;
    case Record::kDelivered: progress.On(record.delivered()); break;
    case Record::kAcked: progress.On(record.acked()); break;
    case Record::kNacked: progress.On(record.nacked()); break;
    case Record::kLapsed: progress.On(record.lapsed()); break;
    case Record::kExpired: progress.On(record.expired()); break;
    case Record::kFiltersChanged: progress.On(record.filters_changed()); break;
    case Record::kQueuesSet: applier.On(record.queues_set()); break;
    case Record::kQueuesChanged: progress.On(record.queues_changed()); break;
    case Record::kProducerRegistered: applier.On(record.producer_registered()); break;
    case Record::kProducersExpired: applier.On(record.producers_expired()); break;
    case Record::kTopicCreated: applier.On(record.topic_created()); break;
    case Record::kSubscribed: progress.On(record.subscribed()); break;
    case Record::kGroupConfigured: applier.On(record.group_configured()); break;
    case Record::kChecksConfigured: applier.On(record.checks_configured()); break;
    case Record::kUnsubscribed: applier.On(record.unsubscribed()); break;
    case Record::kTopicDeleted: applier.On(record.topic_deleted()); break;
    case Record::kAttached: applier.On(record.attached()); break;
    case Record::kDetached: applier.On(record.detached()); break;
    case Record::kAudited: state.audit.Add(record.audited(), record.at_ms()); break;
    case Record::kPaused: applier.On(record.paused()); break;
    case Record::kReleased: applier.On(record.released()); break;
    case Record::kDeadLettered: progress.On(record.dead_lettered()); break;
    case Record::kRedriven: progress.On(record.redriven()); break;
    case Record::kMoved: applier.On(record.moved()); break;
    case Record::kTrimmed: applier.On(record.trimmed()); break;
    case Record::kCheckpointChunk: applier.On(record.checkpoint_chunk()); break;
    case Record::kElected:
    case Record::kCheckpointHead: break;  // Neither changes the state.
    case Record::KIND_NOT_SET: LOG(FATAL) << "a record of no known kind";
  }
  // clang-format on
}

void Restore(const records::Record& head, Moment now, State& state, Timers& timers) {
  Applier(head.at_ms(), now, state, timers).On(head.checkpoint_head());
}

}  // namespace escrow::core
