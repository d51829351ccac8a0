// The rules for long polls: a pull waits until it can have something, or its time is up.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "absl/container/btree_set.h"
#include "broker/core/context.h"
#include "broker/core/handout.h"

namespace escrow::core {

class Polling {
 public:
  explicit Polling(Context& context) : context_(context) {}

  Refusal Pull(v1::PullRequest& request, Call& call);
  Refusal Cancel(const v1::CancelRequest& request, Call& call);
  // Answers the session's waiting pulls with nothing.
  void EndWaits(SessionId session);
  void EndWaits(SubscriptionId subscription);
  void EndAllWaits();

  // Serves the waiting pulls that can be served, and ends those whose time is up.
  void Tick();
  Deadline NextDeadline() const;

  void OnSifted(std::uint64_t ticket, const std::vector<bool>& matches);

  // Subscriptions to look at in the next Tick().
  std::vector<SubscriptionId>& changed() { return changed_; }
  std::size_t CountWaiting(SubscriptionId subscription) const;

 private:
  // Grows with each waiting pull.
  using Ticket = std::uint64_t;

  struct Waiter {
    SessionId session{};
    std::uint64_t request_id = 0;
    SubscriptionId subscription{};
    Deadline timeout;
    v1::PullRequest request;

    // Null if it takes everything.
    std::shared_ptr<const Filter> filter;
    Sieve sieve;
    // The offsets that are being tried, and where they end.
    std::optional<Sieve> sifting;
    std::uint32_t sift_size = 0;
    // Its wait is over, and it stays only until the backlog is sifted.
    bool overtime = false;
  };
  struct Line {
    std::set<Ticket> tickets;
    // When the subscription's next lease runs out.
    Deadline wake = kNever;
  };

  void GatherChanged();
  void Serve(SubscriptionId id);
  bool HasMoreToSift(const Waiter& waiter);
  Refusal StartSift(Ticket ticket);
  void TimeOut(Ticket ticket);
  void SetWake(SubscriptionId id, Line& line, Deadline wake);
  Call CallOf(Ticket ticket) const;
  void Finish(Ticket ticket, Call call, Refusal refusal);
  std::vector<Ticket> TicketsOf(SessionId session) const;

  Context& context_;

  Ticket next_ticket_ = 0;
  std::map<Ticket, Waiter> waiters_;
  std::map<SubscriptionId, Line> lines_;
  absl::btree_set<std::pair<SessionId, Ticket>> by_session_;
  absl::btree_set<std::pair<Deadline, Ticket>> timeouts_;
  absl::btree_set<std::pair<Deadline, SubscriptionId>> wakes_;
  std::vector<SubscriptionId> changed_;
};

}  // namespace escrow::core
