#include "tools/escrowctl/offline/live_state.h"

#include <algorithm>
#include <utility>

namespace escrow::ctl {
namespace {

LiveState::Subscription& Subscribe(const records::Subscribed& subscribed, LiveState& state) {
  return state.subscriptions[subscribed.id()] = {subscribed.group(), subscribed.topic(),
                                                 subscribed.next_offset()};
}

void Configure(const records::GroupConfigured& configured, LiveState& state) {
  state.lets_expire[configured.group()] = configured.settings().let_expire();
}

void ApplyHead(const records::CheckpointHead& head, LiveState& state) {
  for (const auto& topic : head.topics()) {
    state.topics[topic.created().id()] = {topic.first_offset(), topic.gapless_from(),
                                          topic.next_offset()};
  }
  for (const auto& configured : head.groups()) Configure(configured, state);
  for (const auto& saved : head.subscriptions()) {
    LiveState::Subscription& subscription = Subscribe(saved.subscribed(), state);
    for (const auto& lease : saved.unacked()) subscription.unacked.insert(lease.offset());
  }
}

void ApplyToGroups(const records::Record& record, LiveState& state) {
  const auto settle = [&](std::uint64_t subscription, const auto& offsets) {
    for (const std::uint64_t offset : offsets)
      state.subscriptions[subscription].unacked.erase(offset);
  };
  if (record.has_subscribed()) Subscribe(record.subscribed(), state);
  if (record.has_group_configured()) Configure(record.group_configured(), state);
  if (record.has_delivered()) {
    const records::Delivered& delivered = record.delivered();
    LiveState::Subscription& subscription = state.subscriptions[delivered.subscription()];
    subscription.next_offset = delivered.next_offset();
    subscription.unacked.insert(delivered.offsets().begin(), delivered.offsets().end());
  }
  settle(record.acked().subscription(), record.acked().offsets());
  for (const auto& loss : record.trimmed().losses()) settle(loss.subscription(), loss.unacked());
  if (const std::uint64_t salt = record.paused().receipt_salt(); salt != 0) {
    for (auto& [id, subscription] : std::exchange(state.subscriptions, {})) {
      state.subscriptions[id ^ salt] = std::move(subscription);
    }
  }
}

void ApplyToTransactions(const records::Record& record, LiveState& state) {
  if (record.has_staged()) state.undecided[IdText(record.staged().id())] = record.staged();
  if (record.op().has_decided()) state.undecided.erase(IdText(record.op().id()));
  for (const auto& saved : record.checkpoint_chunk().transactions()) {
    state.undecided.try_emplace(IdText(saved.staged().id()), saved.staged());
  }
  for (const records::Moved::Body& body : record.moved().bodies()) {
    const auto owner = state.undecided.find(IdText(body.owner()));
    if (owner == state.undecided.end()) continue;
    for (records::Entry& half : *owner->second.mutable_halves()) {
      if (half.offset() != body.entry().offset()) continue;
      half.set_position(body.entry().position());
      half.set_size(body.entry().size());
    }
  }
}

}  // namespace

void LiveState::Apply(const records::Record& record) {
  ApplyHead(record.checkpoint_head(), *this);
  ApplyToGroups(record, *this);
  ApplyToTransactions(record, *this);
  VisitPlacements(record, {}, [&](const records::Entry& entry, const records::Id* /*owner*/) {
    std::uint64_t& next_offset = topics[entry.topic()].next_offset;
    next_offset = std::max(next_offset, entry.offset() + 1);
  });
  for (const records::Trimmed::Topic& left : record.trimmed().topics()) {
    topics[left.id()].first_offset = left.first_offset();
    topics[left.id()].gapless_from = left.gapless_from();
  }
}

}  // namespace escrow::ctl
