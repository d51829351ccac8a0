// The rules for messages that fail: when they come again, and when their group gives up on them.
//
// A consumer that crashes does not say which of its messages did it. So a message whose lease runs
// out twice in a row becomes a *suspect*, which is the only message of its pull. If its consumer is
// gone, it also waits for the group's other such suspects, since consumers fetch ahead. A lease
// that runs out makes a dead letter only if no other message can be to blame.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "broker/core/delivery/consumers.h"
#include "broker/core/writer.h"

namespace escrow::core {

// Refers to the settings that it was made from.
struct RetryPolicy {
  explicit RetryPolicy(const v1::GroupSettings& settings);

  bool IsExhausted(const Lease& lease) const {
    return max_attempts > 0 && lease.tries() >= max_attempts;
  }
  std::uint32_t DelayAfter(const Lease& lease) const;

  std::uint32_t max_attempts = 0;
  std::span<const std::uint32_t> delays_ms;
};

// On a dead-letter topic, attempts have no limit.
RetryPolicy PolicyOf(const State& state, const Subscription& subscription);

class Retries {
 public:
  Retries(const State& state, Writer& writer, History& history, const Moment& now,
          const Pressure& pressure, Timers& timers, const ConsumerLiveness& consumers)
      : state_(state),
        writer_(writer),
        history_(history),
        now_(now),
        pressure_(pressure),
        timers_(timers),
        consumers_(consumers) {}

  // How a suspect is to be delivered. Nothing if its last attempt has turned out to be its own
  // failure.
  std::optional<records::Isolation> IsolationOf(const Subscription& subscription,
                                                std::uint64_t offset) const;
  // When it may be delivered like that, at the earliest. Only an exclusive lease has to wait.
  Deadline TurnOfSuspect(const Subscription& subscription, std::uint64_t offset,
                         std::optional<records::Isolation> isolation) const;

  // Ends the leases and back-offs whose time is up: of one subscription, or of all.
  void EndDueLeases(const Subscription& subscription);
  void EndDueLeases();

  // Gives up on these messages. `nack` is the request that causes it, if one does.
  Refusal GiveUp(const Subscription& subscription, std::vector<std::uint64_t> offsets,
                 const v1::NackRequest* nack = nullptr);

 private:
  // Whether only the message itself can be the reason why its lease has run out.
  bool IsToBlame(const Subscription& subscription, const Lease& lease, Deadline ended) const;
  // A bounded number of them.
  Refusal EndSomeLeases(const Subscription& subscription);

  const State& state_;
  Writer& writer_;
  History& history_;
  const Moment& now_;
  const Pressure& pressure_;
  Timers& timers_;
  const ConsumerLiveness& consumers_;
};

}  // namespace escrow::core
