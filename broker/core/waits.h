// Requests whose reply is left for later, by ticket, by session and by time-out.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "broker/core/sessions.h"
#include "broker/core/timers/deadline_queue.h"

namespace escrow::core {

// Grows with each request.
using Ticket = std::uint64_t;

template <typename Request>
class Waits {
 public:
  struct Wait {
    SessionId session{};
    std::uint64_t request_id = 0;
    Request request;
  };

  Ticket Add(Call& call, Deadline timeout, Request request) {
    const Ticket ticket = next_ticket_++;
    waits_.emplace(ticket, Wait{call.session, call.reply.request_id(), std::move(request)});
    by_session_.emplace(call.session, ticket);
    timeouts_.Set(ticket, timeout);
    call.deferred = true;
    return ticket;
  }
  Wait Take(Ticket ticket) {
    Wait wait = std::move(waits_.extract(ticket).mapped());
    by_session_.erase({wait.session, ticket});
    timeouts_.Set(ticket, kNever);
    return wait;
  }

  std::map<Ticket, Wait>& all() { return waits_; }
  const std::map<Ticket, Wait>& all() const { return waits_; }
  DeadlineQueue<Ticket>& timeouts() { return timeouts_; }
  Deadline NextTimeout() const { return FirstDue(timeouts_); }
  // With a `request_id`, only that one.
  std::vector<Ticket> OfSession(SessionId session,
                                std::optional<std::uint64_t> request_id = std::nullopt) const {
    std::vector<Ticket> tickets;
    for (auto next = by_session_.lower_bound({session, 0});
         next != by_session_.end() && next->first == session; ++next) {
      if (!request_id || waits_.at(next->second).request_id == request_id)
        tickets.push_back(next->second);
    }
    return tickets;
  }

 private:
  Ticket next_ticket_ = 0;
  std::map<Ticket, Wait> waits_;
  absl::btree_set<std::pair<SessionId, Ticket>> by_session_;
  DeadlineQueue<Ticket> timeouts_;
};

}  // namespace escrow::core
