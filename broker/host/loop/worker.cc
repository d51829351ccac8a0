#include "broker/host/loop/worker.h"

#include <pthread.h>

#include <utility>

#include "broker/host/os/clock.h"

namespace escrow::host {

Worker::Worker(const char* name, EventLoop& loop) : loop_(loop), thread_([this] { Run(); }) {
  pthread_setname_np(thread_.native_handle(), name);
}

void Worker::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Worker::Submit(runtime::Job job) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
  }
  changed_.notify_one();
}

void Worker::PostAt(core::Deadline deadline, EventLoop::Task task) {
  {
    const std::lock_guard lock(mutex_);
    alarm_ = deadline;
    on_alarm_ = std::move(task);
  }
  changed_.notify_one();
}

void Worker::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (alarm_ <= Now().steady) {
      alarm_ = core::kNever;
      loop_.Post(std::exchange(on_alarm_, nullptr));
    } else if (!jobs_.empty()) {
      runtime::Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      std::exchange(job.work, nullptr)();
      loop_.Post(std::move(job.then));
      lock.lock();
    } else if (alarm_ == core::kNever) {
      changed_.wait(lock);
    } else {
      changed_.wait_until(lock, core::Deadline(alarm_));
    }
  }
}

}  // namespace escrow::host
