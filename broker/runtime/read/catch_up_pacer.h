// Spaces out the pulls of a backlog while producers are busy, so that they keep most of the broker.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>

#include "absl/functional/any_invocable.h"
#include "broker/core/base/ids.h"
#include "broker/core/base/time.h"
#include "broker/runtime/options.h"

namespace escrow::runtime {

// After one read, the subscription's next waits for the first of these:
// - producers are no longer busy, so an idle broker serves a backlog at full speed;
// - the first read has had its time at `bytes_per_ms`;
// - producers have written half of its size, so pacing never keeps a group from catching up;
// - it has waited for `longest_wait`, since its leases are running.
class CatchUpPacer {
 public:
  using Start = absl::AnyInvocable<void()>;

  explicit CatchUpPacer(const CatchUpOptions& options) : options_(options) {}

  void OnMessageWritten(std::size_t bytes, core::Deadline now);
  // Calls `start` now, or in a later Step(). The reads of a subscription start in their order.
  void Add(core::SubscriptionId subscription, std::size_t bytes, core::Deadline now, Start start);
  void Step(core::Deadline now);
  core::Deadline NextDeadline() const;

 private:
  struct Read {
    std::size_t bytes = 0;
    core::Deadline start_by;
    Start start;
  };

  struct Reader {
    // The last read is paid for at this time, or once `written_bytes_` has got this far.
    core::Deadline paid_at;
    std::uint64_t paid_at_bytes = 0;
    std::deque<Read> waiting;
  };

  core::Deadline NextStart(const Reader& reader) const;
  void StartDue(Reader& reader, core::Deadline now);

  const CatchUpOptions options_;
  std::uint64_t written_bytes_ = 0;
  core::Deadline busy_until_ = core::Deadline::min();
  // Those that have a read waiting, or one to pay for.
  std::map<core::SubscriptionId, Reader> readers_;
};

}  // namespace escrow::runtime
