// A message on the half topic, which is where every message waits that is not released yet.
#pragma once

#include <cstdint>

#include "broker/core/ids.h"
#include "broker/core/records.h"
#include "common/extent.h"

namespace escrow::core {

struct Half {
  // The real one.
  TopicId topic{};
  bool on_rollback = false;
  std::uint64_t half_offset = 0;
  Extent body;
  OrderingKey key = OrderingKey::kNone;
  // 0 if it is not delayed.
  std::int64_t deliver_at_ms = 0;
  EventIdentity identity;

  static Half From(const records::Entry& entry) {
    return {TopicId{entry.topic()},   entry.on_rollback(),   entry.offset(),   BodyOf(entry),
            OrderingKey{entry.key()}, entry.deliver_at_ms(), IdentityOf(entry)};
  }

  void SaveTo(records::Entry& entry) const {
    SetEntry(entry, topic, half_offset, body);
    entry.set_key(Raw(key));
    entry.set_on_rollback(on_rollback);
    entry.set_deliver_at_ms(deliver_at_ms);
    entry.set_identity_high(identity.high);
    entry.set_identity_low(identity.low);
  }

  // Whether it takes a place in the line of its key.
  bool is_ordered() const { return key != OrderingKey::kNone && deliver_at_ms == 0; }
};

}  // namespace escrow::core
