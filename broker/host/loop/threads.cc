#include "broker/host/loop/threads.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/units.h"

namespace escrow::host {
namespace {

// Up to this size, waking another thread and being woken by it costs more than the overlap gives.
constexpr std::size_t kMaxInlineWriteBytes = 512 * kKiB;
// On a disk that takes this long, the loop gains by deciding the next batch meanwhile. A few such
// syncs in a row tell a slow disk from a stall.
constexpr std::chrono::microseconds kSlowSync(500);
constexpr int kSlowSyncsOfSlowDisk = 4;

}  // namespace

void Threads::Submit(runtime::Job job) {
  switch (job.lane) {
    case runtime::Lane::kLog:
      return SubmitWrite(std::move(job));
    case runtime::Lane::kIndex:
      return index_.Submit(std::move(job));
    case runtime::Lane::kWarmRead:
      return inline_jobs_.push_back(std::move(job));
    case runtime::Lane::kColdRead:
      return reader_.Submit(std::move(job));
    case runtime::Lane::kRegistry:
      if (!registry_) registry_.emplace("escrow-etcd", loop_);
      return registry_->Submit(std::move(job));
    case runtime::Lane::kCheck:
      return checker_.Submit(std::move(job));
  }
}

void Threads::SubmitWrite(runtime::Job job) {
  if (job.bytes > kMaxInlineWriteBytes) return log_.Submit(std::move(job));
  job.work = [this, work = std::move(job.work)]() mutable {
    const auto start = std::chrono::steady_clock::now();
    work();
    const bool was_slow = std::chrono::steady_clock::now() - start >= kSlowSync;
    slow_syncs_in_a_row_ = was_slow ? std::min(slow_syncs_in_a_row_ + 1, kSlowSyncsOfSlowDisk) : 0;
  };
  is_loop_busy_ || slow_syncs_in_a_row_ == kSlowSyncsOfSlowDisk
      ? log_.Submit(std::move(job))
      : inline_jobs_.push_back(std::move(job));
}

void Threads::Stop() {
  for (Worker* worker : {&log_, &index_, &reader_, &checker_}) worker->Stop();
  if (registry_) registry_->Stop();
}

bool Threads::RunInlineJob() {
  if (inline_jobs_.empty()) return false;
  runtime::Job job = std::move(inline_jobs_.front());
  inline_jobs_.pop_front();
  job.work();
  job.then();
  return true;
}

void Threads::ScheduleChecks(runtime::Engine& runtime) {
  // Most transactions are decided before their check, and waking early for those is harmless.
  const core::Deadline due = runtime.NextCheckDue();
  if (due >= checker_wakes_) return;
  checker_wakes_ = due;
  checker_.PostAt(due, [this, &runtime] {
    checker_wakes_ = core::kNever;
    runtime.StartDueChecks();
  });
}

}  // namespace escrow::host
