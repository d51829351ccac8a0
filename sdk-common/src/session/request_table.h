// The unanswered requests of one session: what to send next, what to repeat, and what a failure
// proves. It has no thread, socket or clock.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "sdk-common/src/session/request.h"

namespace escrow::sdk {

// A callback that is due, for the caller to run outside its lock.
struct Finished {
  ReplyCallback done;
  absl::StatusOr<v1::Reply*> result;
};

class RequestTable {
 public:
  // The table never gives this one out.
  static constexpr RequestId kHandshakeId{1};

  explicit RequestTable(std::chrono::milliseconds timeout) : timeout_(timeout) {}

  RequestId Add(Request request, Clock::time_point now);

  // Ends a waiting pull early: through the broker if it has the pull, else at the next `Tick`.
  void Cancel(RequestId id, Clock::time_point now);
  void CancelWaitingPulls(Clock::time_point now);
  // A new stream's handshake was refused as FENCED, so the broker cannot tell whose pulls it
  // carries: they fail here from now on. Other requests name their producer, and still get its true
  // answer.
  void Fence(absl::Status refusal, Clock::time_point now);
  // Has the next `Tick` find the request overdue.
  void TimeOut(RequestId id);

  // The next v1::ClientFrame, whose requests now count as sent. Empty if nothing is ready.
  std::string TakeFrame();

  // A reply to a request that has timed out is ignored.
  void Answer(v1::Reply& reply, Clock::time_point now, std::vector<Finished>& finished);

  // Queues what the stream left unanswered again, in the original order.
  void StreamEnded(Clock::time_point now);

  // Fails what is overdue, and ends the pause after a RETRY_LATER. `trouble` says what is wrong
  // with the connection, if anything.
  void Tick(Clock::time_point now, const std::string& trouble, std::vector<Finished>& finished);
  Clock::time_point next_tick() const { return std::min(next_expiry_, resume_at_); }

  void Abandon(std::vector<Finished>& finished);
  // No broker will take them. Those that one may have taken before end as "outcome unknown".
  void FailAll(const absl::Status& cause, std::vector<Finished>& finished);

  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  bool has_only_dispensable() const;

 private:
  struct Entry {
    Request request;
    Clock::time_point deadline;
    // If it starts work: the one before it that does. The broker takes neither out of order.
    RequestId after{};
    // The current stream has it, and has not answered.
    bool in_flight = false;
    // An earlier stream had it, and never answered.
    bool maybe_applied = false;
    bool cancelled = false;
    std::uint32_t deferrals = 0;

    bool in_doubt() const { return in_flight || maybe_applied; }
    Clock::time_point expiry() const;
  };

  std::deque<RequestId>& QueueOf(const Request& request);
  void Requeue();
  void Defer(Entry& entry, const v1::Error& refusal, Clock::time_point now);
  absl::Status Overdue(const Entry& entry, const std::string& trouble) const;
  absl::StatusOr<v1::Reply*> ResultOf(const Entry& entry, v1::Reply& reply) const;

  std::chrono::milliseconds timeout_;
  std::uint64_t last_id_ = static_cast<std::uint64_t>(kHandshakeId);
  RequestId last_starting_{};
  absl::flat_hash_map<RequestId, Entry> entries_;
  // Waiting to be sent. `finishing_` goes first.
  std::deque<RequestId> finishing_;
  std::deque<RequestId> starting_;
  // No entry expires before this.
  Clock::time_point next_expiry_ = kNever;
  // While this is set, deferred entries are in no queue, and `starting_` waits behind them.
  Clock::time_point resume_at_ = kNever;
  std::string last_deferral_;
  absl::Status fenced_;
};

}  // namespace escrow::sdk
