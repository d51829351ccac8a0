#include "broker/core/delivery/rations.h"

#include <algorithm>

#include "broker/core/base/config.h"

namespace escrow::core {

namespace {

constexpr Millis kLeastTimeBetweenTrials = std::chrono::seconds(1);
// The wait after a trial is this part of the time since the first that no ack has followed.
constexpr int kFailingTimePerWait = 32;
constexpr std::uint32_t kWritesBeforeTrials = 128;

void ChargeTrial(const Moment& now, Ration& ration) {
  ration.first_trial = std::min(ration.first_trial, now.steady);
  ration.next_trial =
      now.steady +
      std::max(kLeastTimeBetweenTrials, (now.steady - ration.first_trial) / kFailingTimePerWait);
}

}  // namespace

void OnDiskRoomChanged(const State& state, const Pressure& pressure, Timers& timers,
                       DiskRoom before) {
  for (const auto& [key, subscription] : state.subscriptions.by_key()) {
    if (before == DiskRoom::kEnough) timers.delivery.Of(*subscription).ration = {};
    if (pressure.disk_room < before) timers.delivery.Wake(subscription->id);
  }
}

std::uint32_t DeliveryAllowance(const Moment& now, const Pressure& pressure, Timers& timers,
                                const Subscription& subscription) {
  if (pressure.disk_room == DiskRoom::kEnough) return limits::kPullMessages;
  if (pressure.disk_room != DiskRoom::kScarce) return 0;
  const Ration& ration = timers.delivery.Of(subscription).ration;
  if (ration.earned >= limits::kPullMessages) return limits::kPullMessages;
  if (ration.earned > 0) return static_cast<std::uint32_t>(ration.earned);
  if (ration.next_trial <= now.steady) return limits::kDefaultPullMessages;
  timers.delivery.SetAlarm(subscription.id, ration.next_trial);
  return 0;
}

void ChargeDeliveries(const Moment& now, const Pressure& pressure, Timers& timers,
                      const Subscription& subscription, std::size_t count) {
  if (pressure.disk_room == DiskRoom::kEnough || count == 0) return;
  Ration& ration = timers.delivery.Of(subscription).ration;
  if (ration.earned > 0) {
    ration.earned -= count;
    return;
  }
  ChargeTrial(now, ration);
}

Refusal WriteRation::Take(const Moment& now, const Pressure& pressure) {
  if (pressure.disk_room == DiskRoom::kEnough) return kAccepted;
  if (std::exchange(shortage_, pressure.shortages) != pressure.shortages) {
    written_ = 0;
    trials_ = {};
  }
  if (written_ < kWritesBeforeTrials) {
    ++written_;
  } else if (trials_.next_trial <= now.steady) {
    ChargeTrial(now, trials_);
  } else {
    return Refuse(v1::Error::RETRY_LATER,
                  "the broker's disk is nearly full, and what is left is kept for decisions and "
                  "acks; consume or settle the backlog, or free some space");
  }
  return kAccepted;
}

}  // namespace escrow::core
