#include "broker/host/loop/threads.h"

#include <utility>

#include "common/units.h"

namespace escrow::host {
namespace {

// Up to this size, waking another thread and being woken by it costs more than the overlap gives.
constexpr std::size_t kMaxInlineWriteBytes = 512 * kKiB;

}  // namespace

void Threads::Submit(runtime::Job job) {
  switch (job.lane) {
    case runtime::Lane::kLog:
      return job.bytes <= kMaxInlineWriteBytes && !is_loop_busy_
                 ? inline_jobs_.push_back(std::move(job))
                 : log_.Submit(std::move(job));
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
