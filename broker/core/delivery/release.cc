#include "broker/core/delivery/release.h"

#include <algorithm>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace escrow::core {
namespace {

constexpr int kReleasesPerTick = 4096;
// A delay follows the wall clock, so a long wait is cut into pieces that notice when that is set.
constexpr Millis kLongestSleep = std::chrono::seconds(10);

// Hands out offsets for a record that has not been applied yet.
class NextOffsets {
 public:
  explicit NextOffsets(const Topics& topics) : topics_(topics) {}

  std::uint64_t Take(TopicId topic) {
    // Nearly every record is about one topic, which then needs no table.
    if (first_taken_ == 0) first_ = topic;
    return topics_.Get(topic).next_offset + (topic == first_ ? first_taken_++ : taken_[topic]++);
  }

 private:
  const Topics& topics_;
  TopicId first_{};
  std::uint64_t first_taken_ = 0;
  absl::flat_hash_map<TopicId, std::uint64_t> taken_;
};

Refusal MarkDuplicates(History& history, const Config& config, Entries& entries, bool commit) {
  if (config.dedup_window == Millis(0)) return kAccepted;
  absl::btree_set<EventIdentity> seen;
  for (records::Entry& entry : entries) {
    const EventIdentity identity = IdentityOf(entry);
    if (!identity.is_set() || !TakesEffect(entry, commit)) continue;
    const auto age = history.FindIdentity(identity);
    if (!age.ok()) {
      if (commit) return RefuseUnreadable(age.status());
      continue;
    }
    entry.set_duplicate(!seen.insert(identity).second || (*age && **age < config.dedup_window));
  }
  return kAccepted;
}

Refusal ExplainNotHeld(const State& state, History& history, MessageId id) {
  const auto ops = history.FindOps(id.transaction, limits::kHistoryEvents);
  if (!ops.ok()) return RefuseUnreadable(ops.status());
  const bool recalled = std::ranges::any_of(*ops, [&](const records::Record& record) {
    return record.op().has_recalled() && record.op().recalled().part() == id.part;
  });
  if (recalled) return kAccepted;
  if (state.transactions.Find(id.transaction) != nullptr) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "transaction ", id.transaction.ToString(),
                  " is undecided; roll it back instead");
  }
  const auto outcome = history.FindOutcome(id.transaction);
  if (!outcome.ok()) return RefuseUnreadable(outcome.status());
  if (*outcome && !IsCommit(**outcome)) return RefuseDecided(id.transaction, DecisionOf(**outcome));
  if (!*outcome) return RefuseUnknownTransaction(id.transaction);
  if (const int parts = MessagesOf(**outcome).size(); std::cmp_greater_equal(id.part, parts)) {
    return Refuse(v1::Error::TRANSACTION_NOT_FOUND, "message ", id.ToString(),
                  " is not found: its transaction has ", parts,
                  parts == 1 ? " message" : " messages", "; see `escrowctl txn show ",
                  id.transaction.ToString(), "`");
  }
  return Refuse(v1::Error::TOO_LATE, "message ", id.ToString(),
                " is due or has been released, so it cannot be recalled");
}

}  // namespace

Refusal Releaser::Place(Entries& entries, bool commit) {
  ESCROW_RETURN_IF_REFUSED(MarkDuplicates(history_, config_, entries, commit));
  NextOffsets offsets(state_.topics);
  absl::flat_hash_set<std::uint64_t> leaving_their_queues;
  for (records::Entry& entry : entries) {
    const Half half = Half::From(entry);
    const auto ahead = half.is_ordered() ? state_.held.NextAhead(half) : std::nullopt;
    const bool is_first = !ahead || leaving_their_queues.contains(ahead->half_offset);
    if (is_first && half.is_ordered()) leaving_their_queues.insert(half.half_offset);
    if (entry.duplicate() || !TakesEffect(entry, commit)) {
      entry.clear_offset();
    } else if (is_first && half.deliver_at_ms <= now_.wall_ms) {
      entry.set_offset(offsets.Take(half.topic));
      entry.set_queue(
          state_.topics.Get(half.topic).PickQueue(half.queue, half.key, entry.offset()));
    } else {
      entry.set_held(true);
      if (half.half_offset == kNoHalfOffset) entry.set_offset(offsets.Take(kHalfTopic));
    }
  }
  return kAccepted;
}

void AddPlacements(const Topics& topics, const records::Record& outcome,
                   google::protobuf::RepeatedPtrField<v1::Placement>& placements) {
  const bool commit = IsCommit(outcome);
  if (!commit && std::ranges::none_of(MessagesOf(outcome), &records::Entry::on_rollback)) return;
  for (const records::Entry& entry : MessagesOf(outcome)) {
    if (placements.size() == limits::kPlacements) return;
    v1::Placement& placement = *placements.Add();
    placement.set_topic(topics.NameOf(TopicId{entry.topic()}));
    placement.set_dropped(!TakesEffect(entry, commit));
    if (HasOffset(entry)) placement.set_offset(entry.offset());
    placement.set_held(entry.held());
    placement.set_duplicate(entry.duplicate());
  }
}

void Releaser::ReleaseDue() {
  // Each record brings the next of each ordering key to the front.
  for (int left = kReleasesPerTick; left > 0 && NextRelease() <= now_.steady;) {
    NextOffsets offsets(state_.topics);
    records::Record record;
    for (const HeldMessage* due : state_.held.DueAt(now_.wall_ms, left)) {
      --left;
      record.mutable_released()->add_half_offsets(due->half.half_offset);
      records::Entry& entry = *record.mutable_released()->add_entries();
      SetEntry(entry, due->half.topic, offsets.Take(due->half.topic), due->half.body);
      entry.set_key(Raw(due->half.key));
      entry.set_expires_at_ms(due->half.expires_at_ms);
      entry.set_queue(state_.topics.Get(due->half.topic)
                          .PickQueue(due->half.queue, due->half.key, entry.offset()));
    }
    writer_.Write(record);
  }
}

Deadline Releaser::NextRelease() const {
  const std::optional<std::int64_t> due_ms = state_.held.NextDue();
  if (!due_ms) return kNever;
  return now_.steady + std::clamp(Millis(*due_ms - now_.wall_ms), Millis(0), kLongestSleep);
}

Refusal Releaser::Recall(const v1::RecallRequest& request, Call& call) {
  const std::optional<MessageId> id = MessageId::Parse(request.message_id());
  if (!id) {
    return Refuse(v1::Error::INVALID_ARGUMENT, Quote(request.message_id()),
                  " is not a message id; one looks like 9f3a1c0b77e2d4a5-17");
  }
  call.reply.mutable_recall();
  const std::vector<HeldMessage> held = state_.held.FindFrom(*id, 1);
  if (held.empty() || held.front().id != *id || held.front().half.deliver_at_ms == 0) {
    return ExplainNotHeld(state_, history_, *id);
  }
  records::Record record;
  records::Op::Recalled& recalled =
      *writer_.StartOp(record, id->transaction, call.caller.name).mutable_recalled();
  recalled.set_part(id->part);
  recalled.set_half_offset(held.front().half.half_offset);
  writer_.Write(record);
  return kAccepted;
}

}  // namespace escrow::core
