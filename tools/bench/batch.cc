#include "tools/bench/batch.h"

#include <limits>
#include <thread>

#include "common/status_macros.h"
#include "escrow/producer.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {
namespace {

class BatchPhases {
 public:
  BatchPhases(const BatchOptions& options, Producer& producer, Report& report)
      : options_(options),
        producer_(producer),
        report_(report),
        message_{.topic = options.topic, .body = RandomBody(options.size)} {}

  // These two give messages per second.
  absl::StatusOr<double> SendPlainly() {
    const std::uint32_t chains = options_.in_flight * options_.messages;
    Run run(options_.duration, chains);
    for (std::uint32_t chain = 0; chain < chains; ++chain) SendNext(run);
    ESCROW_RETURN_IF_ERROR(run.Await("sent"));
    return AddRate("plain", run.done(), run);
  }

  absl::StatusOr<double> SendInTransactions() {
    Run run(options_.duration, options_.in_flight);
    std::vector<std::jthread> threads(options_.in_flight);
    for (std::jthread& thread : threads)
      thread = std::jthread([&] { run.EndChain(KeepCommitting(run)); });
    ESCROW_RETURN_IF_ERROR(run.Await("committed"));
    return AddRate("transacted", run.done() * options_.messages, run);
  }

  // Of one plain send at a time.
  absl::Status MeasureLatency(const std::string& phase) {
    const Run run(options_.duration, 1);
    Histogram latencies;
    std::uint64_t sent = 0;
    do {
      const Clock::time_point began = Clock::now();
      ESCROW_RETURN_IF_ERROR(producer_.Send(message_).status());
      latencies.Record(Clock::now() - began);
      ++sent;
    } while (run.ShouldGoOn(Clock::now()));
    using Millis = std::chrono::duration<double, std::milli>;
    report_.figures.insert(report_.figures.end(),
                           {{phase + ".messages", sent},
                            {phase + ".p50_ms", Millis(latencies.Percentile(0.5)).count()},
                            {phase + ".p99_ms", Millis(latencies.Percentile(0.99)).count()}});
    return absl::OkStatus();
  }

  absl::Status Fill(StagedTransaction& transaction) const {
    for (std::uint32_t i = 0; i < options_.messages; ++i)
      ESCROW_RETURN_IF_ERROR(transaction.Send(message_));
    return absl::OkStatus();
  }

 private:
  void SendNext(Run& run) {
    const absl::Status queued =
        producer_.SendAsync(message_, [this, &run](const absl::StatusOr<Sent>& sent) {
          if (sent.ok()) run.CountOne();
          if (!sent.ok() || !run.ShouldGoOn(Clock::now())) return run.EndChain(sent.status());
          SendNext(run);
        });
    if (!queued.ok()) run.EndChain(queued);
  }

  absl::Status KeepCommitting(Run& run) {
    do {
      StagedTransaction transaction = producer_.Begin();
      ESCROW_RETURN_IF_ERROR(Fill(transaction));
      ESCROW_RETURN_IF_ERROR(transaction.Commit().status());
      run.CountOne();
    } while (run.ShouldGoOn(Clock::now()));
    return absl::OkStatus();
  }

  double AddRate(const std::string& phase, std::uint64_t messages, const Run& run) {
    const double rate = static_cast<double>(messages) / run.elapsed().count();
    report_.figures.insert(report_.figures.end(),
                           {{phase + ".messages", messages}, {phase + ".per_second", rate}});
    return rate;
  }

  const BatchOptions& options_;
  Producer& producer_;
  Report& report_;
  const Message message_;
};

absl::Status RunBatchInto(const BatchOptions& options, Report& report) {
  const ProducerOptions connection = {
      .brokers = options.brokers,
      .group = options.group,
      .max_buffered_requests = std::numeric_limits<std::size_t>::max(),
      .max_buffered_bytes = std::numeric_limits<std::size_t>::max(),
      .connection = options.connection};
  ESCROW_ASSIGN_OR_RETURN(Producer producer, Producer::Connect(connection));
  ESCROW_ASSIGN_OR_RETURN(Producer other, Producer::Connect(connection));
  BatchPhases phases(options, producer, report);
  // Latency comes first, while the broker has no index work left over from the loads.
  ESCROW_RETURN_IF_ERROR(phases.MeasureLatency("alone"));
  StagedTransaction open = other.Begin({.timeout = std::chrono::hours(24)});
  ESCROW_RETURN_IF_ERROR(phases.Fill(open));
  ESCROW_RETURN_IF_ERROR(open.Flush());
  ESCROW_RETURN_IF_ERROR(phases.MeasureLatency("beside_open"));
  ESCROW_RETURN_IF_ERROR(open.Rollback().status());
  ESCROW_ASSIGN_OR_RETURN(const double plain, phases.SendPlainly());
  ESCROW_ASSIGN_OR_RETURN(const double transacted, phases.SendInTransactions());
  report.figures.push_back({"ratio", transacted / plain});
  return absl::OkStatus();
}

}  // namespace

Report RunBatch(const BatchOptions& options) {
  Report report;
  report.status = RunBatchInto(options, report);
  return report;
}

}  // namespace escrow::bench
