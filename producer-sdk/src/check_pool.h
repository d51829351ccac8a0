// Runs check callbacks off the I/O thread.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "escrow/check.h"

namespace escrow::sdk {

// Thread-safe. A thread is started when a check finds all the others busy.
class CheckPool {
 public:
  using Answer = std::function<void(const std::string& id, const Verdict& verdict)>;

  CheckPool(CheckCallback callback, std::size_t max_threads, Answer answer);
  CheckPool(const CheckPool&) = delete;
  CheckPool& operator=(const CheckPool&) = delete;
  ~CheckPool() { Close(); }

  // Never waits for a callback.
  void Ask(Check check);

  // Waits for the running callbacks. Other checks are answered "unknown".
  void Close();

  bool OwnsThisThread() const;

 private:
  // Returns why the check cannot be taken, or null.
  const char* Enqueue(Check& check);
  void Work();
  Verdict Judge(const Check& check) const;

  const CheckCallback callback_;
  const std::size_t max_threads_;
  const Answer answer_;

  std::mutex mutex_;
  std::condition_variable work_ready_;
  std::deque<Check> queue_;
  // Queued or running.
  absl::flat_hash_set<std::string> unanswered_;
  std::vector<std::thread> threads_;
  bool closed_ = false;
};

}  // namespace escrow::sdk
