// The rules for pulls by queue and offset. A pull waits until its queue has something for it, and
// never passes over a message that another consumer of its group wants.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "broker/core/delivery/recent_filters.h"
#include "broker/core/pull_budget.h"
#include "broker/core/queues/offsets.h"
#include "broker/core/waits.h"

namespace escrow::core {

// Sets the tickets of these pulls' filter jobs apart from those of other pulls.
inline constexpr std::uint64_t kQueueTicketBit = std::uint64_t{1} << 63;

class QueuePulls {
 public:
  QueuePulls(const State& state, History& history, Journal& journal, PullBudget& budget,
             const Moment& now, const Pressure& pressure, Timers& timers, Sessions& sessions,
             Subscriber& subscriber, RecentFilters& recent_filters, QueueViews& views,
             QueueOffsets& offsets)
      : state_(state),
        history_(history),
        journal_(journal),
        budget_(budget),
        now_(now),
        pressure_(pressure),
        timers_(timers),
        sessions_(sessions),
        subscriber_(subscriber),
        recent_filters_(recent_filters),
        views_(views),
        offsets_(offsets) {}

  Refusal Pull(const v1::PullQueueRequest& request, Call& call);

  // These answer waiting pulls with nothing.
  void EndWaits(SessionId session, std::optional<std::uint64_t> request_id = std::nullopt);
  void EndAllWaits();
  // An operator may have changed what any of them is to get.
  void WakeAll();

  // Gives the filter jobs that are free to those that wait for one.
  void StartFilterJobs();
  // Serves the waiting pulls that can be served, and ends those whose time is up.
  void Tick();
  Deadline NextDeadline() const;
  void OnFiltered(std::uint64_t ticket, const std::vector<WantedBy>& wanted);

  std::size_t CountWaiting(const Subscription& subscription) const;
  bool IsWaiting(const Subscription& subscription, const v1::Filter& filter) const;

 private:
  struct Waiter {
    // Its offset moves on with what has been looked at. Its filter is parsed, and kept only as
    // that.
    v1::PullQueueRequest request;
    TopicId topic{};
    std::shared_ptr<const Filter> filter;
    std::size_t bytes = 0;
    // Its queue has nothing from its offset up to the topic's `seen_until`.
    bool is_caught_up = false;
    bool is_filtering = false;
    // Of its latest filter job: the offsets, who wants each, and whose filters were tried.
    std::vector<std::uint64_t> tried;
    std::vector<WantedBy> wanted;
    std::pair<SubscriptionId, std::uint64_t> tried_under;
  };
  struct WatchedTopic {
    // The waiting pulls have been told of all messages before this.
    std::uint64_t seen_until = 0;
    absl::btree_set<std::pair<std::uint32_t, Ticket>> by_queue;
    // Without broadcasts.
    std::map<std::string, std::set<Ticket>> by_group;
  };
  enum class Next : std::uint8_t { kReply, kWaitForMessages, kWaitForFilter, kWaitForRoom };

  const std::set<Ticket>& TicketsOf(const Subscription& subscription) const;
  Refusal Admit(const v1::PullQueueRequest& request, Waiter& waiter);
  void WakeQueues(TopicId id);
  void Wake(Ticket ticket);
  void Serve(Ticket ticket);
  Refusal Fill(Ticket ticket, Waiter& waiter, Call& call, Next& next);
  // As QueueViews::Take(). `subscription` is null for a broadcast.
  Refusal TakeUnexpired(const Topic& topic, const Subscription* subscription, std::uint32_t queue,
                        ReplyBudget budget, std::uint64_t& offset, std::vector<TopicEntry>& taken);
  // Gives whether the consumer has to go on from another offset, which the waiter then has.
  bool IsMoved(const Topic& topic, const Subscription* subscription, Waiter& waiter);
  // Keeps of `entries` those that the pull wants, as far as its filter has been tried, and moves
  // `end` back to where that ends.
  Refusal KeepWanted(const Subscription* subscription, Waiter& waiter,
                     std::vector<TopicEntry>& entries, std::uint64_t& end);
  void StartFilterJob(Ticket ticket, const Subscription* subscription, Waiter& waiter,
                      const std::vector<TopicEntry>& entries);
  void End(Ticket ticket);
  void Finish(Ticket ticket, Call call, Refusal refusal);

  const State& state_;
  History& history_;
  Journal& journal_;
  PullBudget& budget_;
  const Moment& now_;
  const Pressure& pressure_;
  Timers& timers_;
  Sessions& sessions_;
  Subscriber& subscriber_;
  RecentFilters& recent_filters_;
  QueueViews& views_;
  QueueOffsets& offsets_;

  Waits<Waiter> waits_;
  std::map<TopicId, WatchedTopic> topics_;
  // To be served in the next Tick(), once a reply has left, and once a filter job may start.
  std::set<Ticket> woken_;
  std::set<Ticket> blocked_;
  std::set<Ticket> awaiting_job_;
  std::uint64_t reliefs_ = 0;
};

}  // namespace escrow::core
