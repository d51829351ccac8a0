#include "tools/bench/txn.h"

#include <deque>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "escrow/consumer.h"
#include "escrow/producer.h"
#include "tools/bench/auditor.h"
#include "tools/bench/ledger.h"
#include "tools/bench/rocketmq_txn.h"
#include "tools/bench/run.h"

namespace escrow::bench {
namespace {

// One connection. After `Begin`, its chains run on the producer's I/O thread.
class TxnDriver {
 public:
  // `ledger` may be null.
  TxnDriver(Producer producer, const Message& message, Ledger* ledger)
      : message_(message), ledger_(ledger), producer_(std::move(producer)) {}

  void Begin(Run& run, Clock::time_point now) {
    const absl::Status queued =
        producer_.PrepareAsync(message_, [this, &run, now](absl::StatusOr<Prepared> half) {
          if (!half.ok()) return run.EndChain(half.status());
          Commit(run, *half, now);
        });
    if (!queued.ok()) run.EndChain(queued);
  }

  // Repeats the commits whose outcome is unknown, so that the count is that of the topic. Gives how
  // many stay unknown. For use once the chains have ended.
  std::uint64_t ResolveDoubts(Run& run) {
    while (!in_doubt_.empty()) {
      const absl::Status status = producer_.Commit(in_doubt_.back()).status();
      if (IsOutcomeUnknown(status) || IsNeverSent(status)) break;
      if (status.ok()) Count(run, in_doubt_.back());
      in_doubt_.pop_back();
    }
    return in_doubt_.size();
  }

  const Histogram& latencies() const { return latencies_; }

 private:
  void Commit(Run& run, Prepared& half, Clock::time_point began) {
    if (ledger_ != nullptr) ledger_->Prepared(half.id());
    const absl::Status queued =
        half.CommitAsync([this, &run, began](const absl::StatusOr<Decided>& decided) {
          if (!decided.ok()) {
            if (IsOutcomeUnknown(decided.status())) in_doubt_.push_back(IdOf(decided.status()));
            return run.EndChain(decided.status());
          }
          const Clock::time_point now = Clock::now();
          latencies_.Record(now - began);
          Count(run, decided->id);
          if (!run.ShouldGoOn(now)) return run.EndChain(absl::OkStatus());
          Begin(run, now);
        });
    if (!queued.ok()) run.EndChain(queued);
  }

  void Count(Run& run, const std::string& id) {
    run.CountOne();
    if (ledger_ != nullptr) ledger_->Committed(id);
  }

  const Message& message_;
  Ledger* const ledger_;
  Histogram latencies_;
  std::vector<std::string> in_doubt_;
  Producer producer_;
};

absl::StatusOr<Producer> ConnectProducer(const TxnOptions& options) {
  // Halves that a killed run has left behind are cleared away. They never reach the topic.
  const auto on_check = [connected_at = std::chrono::system_clock::now()](const Check& check) {
    return check.prepared_at < connected_at ? Rollback() : Unknown("the benchmark is running");
  };
  return Producer::Connect({.brokers = options.brokers,
                            .group = options.group,
                            .on_check = on_check,
                            .max_buffered_requests = options.in_flight,
                            .max_buffered_bytes = std::numeric_limits<std::size_t>::max(),
                            .connection = options.connection});
}

Tally DriveNatively(const TxnOptions& options, Run& run, std::deque<TxnDriver>& drivers) {
  for (std::uint32_t chain = 0; chain < options.in_flight; ++chain) {
    drivers[chain % drivers.size()].Begin(run, Clock::now());
  }
  Tally tally{.status = run.Await("committed")};
  for (TxnDriver& driver : drivers) {
    tally.unknown += driver.ResolveDoubts(run);
    tally.latencies.Merge(driver.latencies());
  }
  return tally;
}

absl::Status Measure(const TxnOptions& options, std::deque<TxnDriver>& drivers, Ledger* ledger,
                     Report& report) {
  Run run(options.duration, options.in_flight);
  const auto [status, latencies, unknown] = options.protocol == "rocketmq"
                                                ? DriveRocketMq(options, run, ledger)
                                                : DriveNatively(options, run, drivers);
  if (!status.ok() && run.done() + unknown == 0) return status;
  const double seconds = run.elapsed().count();
  report.figures = {{"committed", run.done()},
                    {"unknown", unknown},
                    {"seconds", seconds},
                    {"per_second", static_cast<double>(run.done()) / seconds}};
  report.AddLatencies(latencies);
  report.figures.insert(report.figures.end(), {{"in_flight", std::uint64_t{options.in_flight}},
                                               {"connections", std::uint64_t{options.connections}},
                                               {"size", options.size}});
  return status;
}

absl::Status Verify(const Ledger::Balance& balance, Report& report) {
  report.figures.insert(report.figures.end(), {{"delivered", balance.delivered},
                                               {"missing", balance.missing},
                                               {"duplicates", balance.duplicates},
                                               {"uncommitted", balance.uncommitted},
                                               {"verified", balance.exact()}});
  if (balance.exact()) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(
      "not every committed message came exactly once: ", balance.missing, " missing, ",
      balance.duplicates, " repeated, ", balance.uncommitted,
      " uncommitted. If another run was reading the topic, give each its own --group"));
}

absl::Status RunTxnInto(const TxnOptions& options, Report& report) {
  const Message message{.topic = options.topic, .body = RandomBody(options.size)};
  Ledger ledger;
  std::deque<TxnDriver> drivers;
  while (drivers.size() < options.connections) {
    ESCROW_ASSIGN_OR_RETURN(Producer producer, ConnectProducer(options));
    drivers.emplace_back(std::move(producer), message, options.consume ? &ledger : nullptr);
  }
  // They have shown that the broker is there, and their threads would only take turns at polling.
  if (options.protocol == "rocketmq") drivers.clear();
  if (!options.consume) return Measure(options, drivers, nullptr, report);

  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, Consumer::Connect({.brokers = options.brokers,
                                                                .group = options.group,
                                                                .connection = options.connection}));
  Auditor auditor(std::move(consumer), options.topic, ledger);
  ESCROW_RETURN_IF_ERROR(auditor.Start());
  ESCROW_RETURN_IF_ERROR(Measure(options, drivers, &ledger, report));
  ESCROW_RETURN_IF_ERROR(auditor.Finish());
  return Verify(ledger.balance(), report);
}

}  // namespace

Report RunTxn(const TxnOptions& options) {
  Report report;
  report.status = RunTxnInto(options, report);
  return report;
}

}  // namespace escrow::bench
