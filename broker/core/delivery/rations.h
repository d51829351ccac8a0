// What clients get while the disk is nearly full, so that what is left goes to what frees space.
#pragma once

#include <cstdint>

#include "broker/core/ports.h"
#include "broker/core/state/state.h"
#include "broker/core/timers/timers.h"

namespace escrow::core {

void OnDiskRoomChanged(const State& state, const Pressure& pressure, Timers& timers,
                       DiskRoom before);

// The most messages that the subscription may be handed now. On a scarce disk its acks earn it
// deliveries. Without acks it gets a trial now and then, and these thin out so fast that years of
// them take less than a megabyte.
std::uint32_t DeliveryAllowance(const Moment& now, const Pressure& pressure, Timers& timers,
                                const Subscription& subscription);
void ChargeDeliveries(const Moment& now, const Pressure& pressure, Timers& timers,
                      const Subscription& subscription, std::size_t count);

// For one kind of record that frees nothing, and that a client can ask for without end. On a scarce
// disk it is written a fixed number of times, and then as seldom as a failing group gets a trial.
class WriteRation {
 public:
  Refusal Take(const Moment& now, const Pressure& pressure);

 private:
  // Each shortage begins anew.
  std::uint64_t shortage_ = 0;
  std::uint32_t written_ = 0;
  Ration trials_;
};

}  // namespace escrow::core
