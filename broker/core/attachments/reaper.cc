#include "broker/core/attachments/reaper.h"

#include <algorithm>
#include <vector>

namespace escrow::core {
namespace {

constexpr int kDetachesPerTick = 1024;
constexpr std::size_t kRecallsPerSweep = 4096;
constexpr Millis kSweepPeriod(250);

}  // namespace

void Reaper::Detach(const AttachmentId& id) {
  const auto& [group, topic_name] = id.target;
  records::Record record;
  record.mutable_detached()->set_group(group);
  record.mutable_detached()->set_topic(topic_name);
  record.mutable_detached()->set_owner(Raw(id.owner));
  writer_.Write(record);
  if (topic_name.empty() || !state_.attachments.OwnersOf(id.target).empty()) return;

  if (group.empty()) {
    const Topic& topic = *state_.topics.Find(topic_name);
    while (!topic.subscriptions.empty()) Unsubscribe(topic.subscriptions.back());
    DeleteIfUnused(topic);
  } else if (const Subscription* subscription = state_.subscriptions.Find(group, topic_name);
             subscription->lifetime.temporary()) {
    Unsubscribe(subscription->id);
  }
}

void Reaper::Unsubscribe(SubscriptionId id) {
  const std::string group = state_.subscriptions.Get(id).group;
  const bool is_temporary = state_.subscriptions.Get(id).lifetime.temporary();
  polls_.EndWaits(id);
  records::Record record;
  record.mutable_unsubscribed()->set_subscription(Raw(id));
  writer_.Write(record);
  if (is_temporary && state_.subscriptions.FirstOfGroup(group) == nullptr) DeleteDeadLetters(group);
}

void Reaper::DeleteDefinedGroup(const Subscription& subscription) {
  const std::string group = subscription.group;
  Unsubscribe(subscription.id);
  DeleteDeadLetters(group);
}

void Reaper::DeleteDeadLetters(const std::string& group) {
  const Subscription* letters =
      state_.subscriptions.Find(group, absl::StrCat(kDeadLetterPrefix, group));
  if (letters == nullptr) return;
  const Topic& topic = *letters->topic;
  Unsubscribe(letters->id);
  DeleteIfUnused(topic);
}

void Reaper::DeleteIfUnused(const Topic& topic) {
  if (!topic.subscriptions.empty() || topic.pending_halves + topic.held > 0) return;
  records::Record record;
  record.mutable_topic_deleted()->set_id(Raw(topic.id));
  writer_.Write(record);
}

void Reaper::Tick() {
  const DeadlineQueue<AttachmentId>& lingers = timers_.attachments.lingers();
  for (int left = kDetachesPerTick; left > 0 && FirstDue(lingers) <= now_.steady; --left) {
    // A copy, since it leaves the queue.
    Detach(AttachmentId(lingers.begin()->second));
  }
  if (!timers_.attachments.ended_topics.empty() && next_sweep_ <= now_.steady) SweepEndedTopics();
}

Deadline Reaper::NextDeadline() const {
  return std::min(FirstDue(timers_.attachments.lingers()),
                  timers_.attachments.ended_topics.empty() ? kNever : next_sweep_);
}

void Reaper::SweepEndedTopics() {
  next_sweep_ = now_.steady + kSweepPeriod;
  const auto& ended = timers_.attachments.ended_topics;
  if (std::ranges::any_of(ended, [&](TopicId id) { return state_.topics.Get(id).held > 0; }))
    RecallSomeHeld();
  for (const TopicId id : std::vector(ended.begin(), ended.end()))
    DeleteIfUnused(state_.topics.Get(id));
}

// A delayed message would keep its ended topic, and its own place on disk, for up to a year.
void Reaper::RecallSomeHeld() {
  const auto& all = state_.held.all();
  std::vector<HeldMessage> unwanted;
  auto next = all.lower_bound(next_held_);
  for (std::size_t left = limits::kExaminedPerPage;
       left > 0 && next != all.end() && unwanted.size() < kRecallsPerSweep; --left, ++next) {
    if (timers_.attachments.ended_topics.contains(next->second.half.topic))
      unwanted.push_back(next->second);
  }
  next_held_ = next == all.end() ? 0 : next->first;
  for (const HeldMessage& held : unwanted) {
    records::Record record;
    records::Op::Recalled& recalled =
        *writer_.StartOp(record, held.id.transaction, "the end of its temporary topic")
             .mutable_recalled();
    recalled.set_part(held.id.part);
    recalled.set_half_offset(held.half.half_offset);
    writer_.Write(record);
  }
}

}  // namespace escrow::core
