// How records change a consumer group's progress through a topic, and how a checkpoint keeps it.
#pragma once

#include "absl/functional/function_ref.h"
#include "broker/core/state/state.h"
#include "broker/core/timers/delivery_timers.h"

namespace escrow::core {

// A part of Apply(), for a record that was written at `at_ms`.
class Progress {
 public:
  Progress(std::int64_t at_ms, Moment now, State& state, DeliveryTimers& timers)
      : at_ms_(at_ms),
        now_(now),
        topics_(state.topics),
        subscriptions_(state.subscriptions),
        timers_(timers) {}

  Subscription& On(const records::Subscribed& subscribed);
  // Gives what it was.
  Subscription Remove(SubscriptionId id);
  // Changes every subscription's id by exclusive or with `salt`.
  void ChangeIds(std::uint64_t salt);
  // The entry has got its offset on a topic that consumers read.
  void Release(const records::Entry& entry);

  void On(const records::FiltersChanged& changed);
  void On(const records::QueuesChanged& changed);
  void On(const records::Delivered& delivered);
  void On(const records::Acked& acked);
  void On(const records::Nacked& nacked);
  void On(const records::Lapsed& lapsed);
  void On(const records::Expired& expired);
  void On(const records::DeadLettered& dead);
  void On(const records::Redriven& redriven);
  void On(const records::Trimmed::Loss& loss);

  // A transaction's acks.
  void Stage(const records::Acked& acked);
  void Settle(const records::Op::Decided& decided);

  // From a checkpoint's head, and from its chunk.
  void Restore(const records::CheckpointHead::Subscription& saved);
  void Complete(const records::CheckpointHead::Subscription& saved);

 private:
  void RestoreBacklog(Subscription& subscription,
                      const records::CheckpointHead::Subscription& saved);
  // `change` also gets the rank of the lease's offset in the record. It gives the lease's new end,
  // if any.
  void ChangeLeases(const auto& record,
                    absl::FunctionRef<std::optional<Deadline>(Lease&, int)> change);

  // These keep the timers in step with the subscription.
  void SetLease(Subscription& subscription, std::uint64_t offset, const Lease& lease,
                std::optional<Deadline> until);
  void Requeue(Subscription& subscription, std::uint64_t offset, OrderingKey key);
  void Finish(Subscription& subscription, std::uint64_t offset);
  void Lock(Subscription& subscription, std::uint32_t queue, std::uint64_t locked_by);
  void AddFilter(Subscription& subscription, const v1::FilterInfo& filter);
  void SpaceSuspects(const Subscription& subscription, const Lease& leased, Deadline until);

  // Renewals are not in the log, so after a restart a lease runs anew for its whole length.
  Deadline LeaseEnd(std::uint32_t lease_ms) const {
    return timers_.NowOrStart(now_.steady) + Millis(lease_ms);
  }
  Subscription& SubscriptionOf(const auto& record) {
    return subscriptions_.Get(SubscriptionId{record.subscription()});
  }

  const std::int64_t at_ms_;
  const Moment now_;
  Topics& topics_;
  Subscriptions& subscriptions_;
  DeliveryTimers& timers_;
};

// For a checkpoint's head, and for its chunk.
void SavePosition(const Subscription& subscription, records::CheckpointHead::Subscription& out);
void SaveBacklog(const Subscription& subscription, const SubscriptionTimers& timers, Moment now,
                 records::CheckpointHead::Subscription& out);

}  // namespace escrow::core
