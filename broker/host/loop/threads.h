// Decides which thread does each of the runtime's jobs.
#pragma once

#include <atomic>
#include <deque>
#include <optional>

#include "broker/host/loop/worker.h"
#include "broker/runtime/engine.h"

namespace escrow::host {

// For the loop's thread only.
class Threads final : public runtime::Executor {
 public:
  explicit Threads(EventLoop& loop)
      : loop_(loop),
        log_("escrow-log", loop),
        index_("escrow-index", loop),
        reader_("escrow-reader", loop),
        checker_("escrow-checker", loop) {}

  void Submit(runtime::Job job) override;
  // What the threads have posted to the loop may still run afterwards, and use this.
  void Stop();

  // While requests wait for the loop, it leaves every sync to the log's thread.
  void SetLoopBusy(bool busy) { is_loop_busy_ = busy; }

  // Does one of the jobs that cost less than handing them over would, and tells if there was one.
  bool RunInlineJob();

  // The checker thread sleeps until the earliest check is due and has it started. Once the attempt
  // is on disk, it reads the half from the log and has it sent down the producer's stream.
  void ScheduleChecks(runtime::Engine& runtime);

 private:
  void SubmitWrite(runtime::Job job);

  EventLoop& loop_;
  std::deque<runtime::Job> inline_jobs_;
  bool is_loop_busy_ = false;
  // Kept by whichever thread syncs.
  std::atomic<int> slow_syncs_in_a_row_ = 0;
  core::Deadline checker_wakes_ = core::kNever;
  Worker log_;
  Worker index_;
  Worker reader_;
  Worker checker_;
  // Only a node of a cluster has it.
  std::optional<Worker> registry_;
};

}  // namespace escrow::host
