// The rules for long polls: a pull waits until it can have something, or its time is up.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "broker/core/delivery/consumers.h"
#include "broker/core/delivery/dispatch.h"
#include "broker/core/delivery/filtered_pull.h"
#include "broker/core/delivery/recent_filters.h"
#include "broker/core/delivery/retries.h"
#include "broker/core/delivery/subscribe.h"
#include "broker/core/pull_budget.h"
#include "broker/core/waits.h"
#include "broker/core/writer.h"

namespace escrow::core {

class LongPolls {
 public:
  LongPolls(const State& state, Writer& writer, PullBudget& budget, const Moment& now,
            const Pressure& pressure, Timers& timers, Sessions& sessions,
            ConsumerLiveness& consumers, Retries& retries, RecentFilters& recent_filters,
            Dispatcher& dispatcher, Subscriber& subscriber, FilteredPulls& filtered_pulls)
      : state_(state),
        writer_(writer),
        budget_(budget),
        now_(now),
        pressure_(pressure),
        timers_(timers),
        sessions_(sessions),
        consumers_(consumers),
        retries_(retries),
        recent_filters_(recent_filters),
        dispatcher_(dispatcher),
        subscriber_(subscriber),
        filtered_pulls_(filtered_pulls) {}

  Refusal Pull(v1::PullRequest& request, Call& call);
  // These answer waiting pulls with nothing.
  void EndWaits(SessionId session, std::optional<std::uint64_t> request_id = std::nullopt);
  void EndWaits(SubscriptionId subscription);
  void EndAllWaits();

  // Serves the waiting pulls that can be served, and ends those whose time is up.
  void Tick();
  Deadline NextDeadline() const { return waits_.NextTimeout(); }

  void OnFiltered(std::uint64_t ticket, const std::vector<WantedBy>& wanted);

  std::size_t CountWaiting(SubscriptionId subscription) const;
  bool IsWaiting(SubscriptionId subscription, const v1::Filter& filter) const;

 private:
  // What the group remembers of a pull's filter. Only the first kind skips messages.
  enum class Remembered : std::uint8_t { kItself, kAsNoFilter, kNot };
  // The pulls of one queue can have the same messages. So one that goes on behind its caller's
  // messages has a queue to itself, with a number other than 0.
  using QueueId = std::tuple<SubscriptionId, Filter::Id, Remembered, std::uint64_t>;

  struct Waiter {
    QueueId queue;
    v1::PullRequest request;
    PullFilter filter;
    // Its wait is over, and it stays only until the backlog is looked through.
    bool overtime = false;
    // The memory for what its last job has found.
    std::size_t result_bytes = 0;
  };
  struct WaitQueue {
    std::set<Ticket> tickets;
    // Shared by its pulls.
    std::shared_ptr<const Filter> filter;
    // With the receipts of a pull that has the queue to itself.
    std::size_t filter_bytes = 0;
    // It is in `awaiting_job_`.
    bool awaits_job = false;
    // As from Dispatch().
    bool has_more = false;
  };

  Refusal Wait(Waiter waiter, v1::PullRequest& request, Call& call);
  bool MayServe(SessionId session, const Subscription& subscription, v1::PullRequest& request);
  Refusal StartFilterJob(Ticket ticket, const Subscription& subscription);
  std::vector<QueueId> QueuesOf(SubscriptionId subscription) const;

  void ServeChanged();
  void Serve(const QueueId& id);
  // Gives whether any was.
  bool TimeOutDue();
  void TimeOut(Ticket ticket);
  Call CallOf(Ticket ticket);
  void Finish(Ticket ticket, Call call, Refusal refusal);
  Waiter& WaiterOf(Ticket ticket) { return waits_.all().at(ticket).request; }

  const State& state_;
  Writer& writer_;
  PullBudget& budget_;
  const Moment& now_;
  const Pressure& pressure_;
  Timers& timers_;
  Sessions& sessions_;
  ConsumerLiveness& consumers_;
  Retries& retries_;
  RecentFilters& recent_filters_;
  Dispatcher& dispatcher_;
  Subscriber& subscriber_;
  FilteredPulls& filtered_pulls_;

  std::uint64_t reliefs_ = 0;
  std::uint64_t last_own_queue_ = 0;
  Waits<Waiter> waits_;
  std::map<QueueId, WaitQueue> queues_;
  std::deque<QueueId> awaiting_job_;
  // Their jobs have ended. That is news to no other queue, of which there may be thousands.
  std::vector<QueueId> filtered_;
};

}  // namespace escrow::core
