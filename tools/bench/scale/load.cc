#include "tools/bench/scale/load.h"

#include <atomic>
#include <mutex>

#include "common/status_macros.h"

namespace escrow::bench {
namespace {

// After their first action, the chains run on the producers' I/O threads.
class Chains {
 public:
  explicit Chains(const Load& load) : load_(load), run_(load.duration, load.in_flight) {}

  void Begin(Producer& producer) {
    const std::uint64_t number = begun_++;
    if (number >= load_.count) return run_.EndChain(absl::OkStatus());
    const auto end = [this, &producer, began = Clock::now()](const auto& result) {
      End(producer, began, result.status());
    };
    const auto commit = [this, end](absl::StatusOr<Prepared> half) {
      if (!half.ok() || load_.action == Action::kPrepareAndAbandon) return end(half);
      if (const absl::Status queued = half->CommitAsync(end); !queued.ok()) run_.EndChain(queued);
    };
    const absl::Status queued = load_.action == Action::kSend
                                    ? producer.SendAsync(load_.message(number), end)
                                    : producer.PrepareAsync(load_.message(number), commit);
    if (!queued.ok()) run_.EndChain(queued);
  }

  absl::StatusOr<Outcome> Await() {
    ESCROW_RETURN_IF_ERROR(run_.Await("done"));
    if (WasInterrupted()) return absl::CancelledError("interrupted");
    outcome_.done = run_.done();
    outcome_.seconds = run_.elapsed().count();
    return outcome_;
  }

 private:
  void End(Producer& producer, Clock::time_point began, const absl::Status& status) {
    if (!status.ok() && KindOf(status) != ErrorKind::kStorageFull) return run_.EndChain(status);
    const Clock::time_point now = Clock::now();
    if (const std::lock_guard lock(mutex_); status.ok()) {
      run_.CountOne();
      outcome_.latencies.Record(now - began);
    } else {
      ++outcome_.refused;
    }
    if (!run_.ShouldGoOn(now) || load_.is_over()) return run_.EndChain(absl::OkStatus());
    Begin(producer);
  }

  const Load& load_;
  Run run_;
  std::atomic<std::uint64_t> begun_ = 0;
  std::mutex mutex_;
  Outcome outcome_;
};

}  // namespace

absl::StatusOr<Outcome> Apply(const Load& load, std::span<Producer> producers) {
  Chains chains(load);
  for (std::uint32_t chain = 0; chain < load.in_flight; ++chain) {
    chains.Begin(producers[chain % producers.size()]);
  }
  return chains.Await();
}

}  // namespace escrow::bench
