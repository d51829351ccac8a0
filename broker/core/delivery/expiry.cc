#include "broker/core/delivery/expiry.h"

#include <algorithm>

#include "absl/container/btree_set.h"

namespace escrow::core {

void SetExpiry(records::Entry& entry, std::int64_t expires_at_ms) {
  const bool is_never_due = expires_at_ms != 0 && expires_at_ms <= entry.deliver_at_ms();
  if (is_never_due) entry.set_deliver_at_ms(expires_at_ms);
  // No step of the clock may then deliver it before its time.
  entry.set_expires_at_ms(is_never_due ? 1 : expires_at_ms);
}

bool HasRoomToExpireAhead(const State& state, const Config& config,
                          const Subscription& subscription) {
  const RunSet& ahead = subscription.expired_ahead;
  return ahead.bytes() < limits::kWaitingBytesOfAny / 2 ||
         (ahead.runs() < limits::kExpiredRuns &&
          state.subscriptions.total_waiting_bytes() < config.max_waiting_bytes / 2);
}

void Expire(Writer& writer, const Subscription& subscription, std::vector<TopicEntry> entries) {
  if (entries.empty()) return;
  std::ranges::sort(entries, {}, &TopicEntry::offset);
  records::Record record;
  records::Expired& expired = *record.mutable_expired();
  absl::btree_set<std::uint64_t> keys;
  std::uint64_t next_offset = subscription.NextOwed(subscription.next_offset);
  for (const TopicEntry& entry : entries) {
    expired.add_offsets(entry.offset);
    if (entry.offset == next_offset) next_offset = subscription.NextOwed(next_offset + 1);
    if (subscription.queued.Contains(entry.offset)) keys.insert(Raw(entry.key));
  }
  expired.set_subscription(Raw(subscription.id));
  expired.set_next_offset(next_offset);
  expired.mutable_keys()->Add(keys.begin(), keys.end());
  writer.Write(record);
}

}  // namespace escrow::core
