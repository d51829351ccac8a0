// A thread that does the runtime's blocking jobs.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "broker/core/base/time.h"
#include "broker/host/loop/event_loop.h"
#include "broker/runtime/ports.h"

namespace escrow::host {

// Does its jobs in order, and posts what follows each to the loop. It also serves as an alarm
// clock.
class Worker {
 public:
  Worker(const char* name, EventLoop& loop);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { Stop(); }

  // Waits for the job in hand. No other job starts, and no alarm goes off, from then on.
  void Stop();

  void Submit(runtime::Job job);
  // Posts the task at the deadline, in place of any that was set before.
  void PostAt(core::Deadline deadline, EventLoop::Task task);

 private:
  void Run();

  EventLoop& loop_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<runtime::Job> jobs_;
  core::Deadline alarm_ = core::kNever;
  EventLoop::Task on_alarm_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace escrow::host
