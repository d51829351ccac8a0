// The owner of the durable state. Everybody else sees it as const, so the only way to change it is
// to write a record.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>

#include "broker/core/ports.h"
#include "broker/core/state/state.h"
#include "broker/core/timers/timers.h"

namespace escrow::core {

// See records::Subscribed.
struct Subscribing {
  SubscriptionId replaces{};
  bool by_queue = false;
  bool seeks = false;
  std::optional<records::Lifetime> lifetime;
};

class Writer {
 public:
  Writer(Journal& journal, State& state, Timers& timers, const Moment& now, std::uint64_t seed)
      : journal_(journal), state_(state), timers_(timers), now_(now), random_(seed) {}

  const State& state() const { return state_; }

  // Stamps the record, writes it and applies it.
  void Write(records::Record& record);
  Extent WriteBody(const v1::StoredMessage& message) { return journal_.WriteBody(message); }
  // Starts a record for the op topic, to be written next.
  records::Op& StartOp(records::Record& record, TransactionId id, const std::string& by) const;
  std::uint64_t records_written() const { return records_written_; }

  // These write the records that hand out ids. Their callers have checked the limits.
  const Topic& FindOrCreateTopic(const std::string& name);
  const Subscription& AddSubscription(const std::string& group, const std::string& topic,
                                      std::uint64_t next_offset, const Subscribing& how = {});
  ProducerId IssueProducerId(const v1::RegisterRequest& request);
  std::uint64_t NewSalt() { return random_(); }

 private:
  Journal& journal_;
  State& state_;
  Timers& timers_;
  const Moment& now_;
  std::mt19937_64 random_;
  std::uint64_t records_written_ = 0;
};

}  // namespace escrow::core
