// What a scenario works with: its broker, clients of it, and the report.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/status_macros.h"
#include "escrow/consumer.h"
#include "tools/bench/broker/local_broker.h"
#include "tools/bench/broker/probe.h"
#include "tools/bench/measure/report.h"
#include "tools/bench/scale/load.h"
#include "tools/bench/scale/options.h"

namespace escrow::bench {

class Fixture {
 public:
  Fixture(const ScaleOptions& options, std::string scenario, Report& report)
      : options_(options), scenario_(std::move(scenario)), report_(report) {}

  absl::Status Start(std::vector<std::string> flags = {});
  // Notes the time from starting the killed broker to its first answer.
  absl::Status CrashAndRestart();

  const ScaleOptions& options() const { return options_; }
  const LocalBroker& broker() const { return *broker_; }
  // To append to an error.
  std::string LogTail() const { return broker_ ? broker_->LogTail() : ""; }
  Probe& probe() { return *probe_; }

  // With room and patience for any load here.
  absl::StatusOr<Producer> NewProducer(CheckCallback on_check = {}) const;
  absl::StatusOr<std::vector<Producer>> NewProducers(std::size_t count) const;
  absl::StatusOr<Consumer> NewConsumer(const std::string& group) const;
  // For `Load::message`: the same one every time, of --size unless told.
  std::function<Message(std::uint64_t)> MessagesTo(const std::string& topic,
                                                   std::optional<std::size_t> size = {}) const;

  void Note(const std::string& figure, decltype(Report::Figure::value) value);
  void NoteMegabytes(const std::string& figure, std::uint64_t bytes);
  void NotePeakMemory(const std::string& figure = "peak_rss_mb");
  // The rate, the 99th percentile and the longest wait.
  void NoteSpeed(const std::string& prefix, const Outcome& outcome);

 private:
  const ScaleOptions& options_;
  const std::string scenario_;
  Report& report_;
  std::optional<LocalBroker> broker_;
  std::optional<Probe> probe_;
};

// Fails unless there are `expected` of `what`.
absl::Status ExpectCount(const std::string& what, const absl::StatusOr<std::uint64_t>& found,
                         std::uint64_t expected);

// Polls until `count` gives `expected`. Fails once it has stood still for two minutes.
absl::Status AwaitCount(const std::string& what,
                        absl::FunctionRef<absl::StatusOr<std::uint64_t>()> count,
                        std::uint64_t expected);

// Acknowledges the topic's messages, and counts them in `delivered`.
absl::StatusOr<Subscription> CountDeliveries(Consumer& consumer, const std::string& topic,
                                             std::atomic<std::uint64_t>& delivered);

}  // namespace escrow::bench
