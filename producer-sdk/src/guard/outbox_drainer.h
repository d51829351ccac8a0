// The thread that notices when the broker is back, and sends what waits in the outbox.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "producer-sdk/src/guard/outbox.h"

namespace escrow::sdk {

// Thread-safe.
class OutboxDrainer {
 public:
  // The destructor waits for the SQL that is running, but not for the broker.
  OutboxDrainer(ProducerCore& producer, GuardTable& table, Outbox& outbox);

  // After a commit to the outbox.
  void Wake();

 private:
  void Serve(const std::stop_token& stop);
  // Gives how long to rest, or nothing if it has sent something.
  std::optional<Clock::duration> Drain(const std::stop_token& stop);
  // Gives the op offset, if the broker answers.
  std::optional<std::uint64_t> Ping(const std::stop_token& stop);
  void Report(const absl::Status& trouble);
  void ReportAge(const OutboxBacklog& backlog);

  ProducerCore& producer_;
  GuardTable& table_;
  Outbox& outbox_;

  // The thread's own. A ping outlasts its round, so that a slow broker still gets the backlog.
  std::future<absl::StatusOr<std::uint64_t>> ping_;
  RequestId ping_id_{};
  Clock::time_point ping_due_;
  Clock::duration next_look_for_table_ = std::chrono::seconds(1);
  std::string reported_;
  bool has_reported_age_ = false;

  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  // Last, so that it ends first.
  std::jthread thread_;
};

}  // namespace escrow::sdk
