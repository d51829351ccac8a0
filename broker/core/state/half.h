// A message on the half topic, which is where every message waits that is not released yet.
#pragma once

#include <cstdint>

#include "broker/core/base/records.h"
#include "common/extent.h"

namespace escrow::core {

struct Half {
  // The real one.
  TopicId topic{};
  bool on_rollback = false;
  // The queue that its sender asked for, plus 1; or 0.
  std::uint16_t queue = 0;
  std::uint64_t half_offset = 0;
  Extent body;
  OrderingKey key = OrderingKey::kNone;
  // 0 if it is not delayed.
  std::int64_t deliver_at_ms = 0;
  EventIdentity identity;
  // As in records::Entry.
  std::int64_t expires_at_ms = 0;

  static Half From(const records::Entry& entry) {
    return {TopicId{entry.topic()}, entry.on_rollback(), static_cast<std::uint16_t>(entry.queue()),
            entry.offset(),         BodyOf(entry),       OrderingKey{entry.key()},
            entry.deliver_at_ms(),  IdentityOf(entry),   entry.expires_at_ms()};
  }

  void SaveTo(records::Entry& entry) const {
    SetEntry(entry, topic, half_offset, body);
    entry.set_key(Raw(key));
    entry.set_on_rollback(on_rollback);
    entry.set_queue(queue);
    entry.set_deliver_at_ms(deliver_at_ms);
    entry.set_identity_high(identity.high);
    entry.set_identity_low(identity.low);
    entry.set_expires_at_ms(expires_at_ms);
  }

  // Whether it takes a place in the queue of its key.
  bool is_ordered() const { return key != OrderingKey::kNone && deliver_at_ms == 0; }
};

}  // namespace escrow::core
