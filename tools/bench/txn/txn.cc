#include "tools/bench/txn/txn.h"

#include <deque>
#include <limits>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "escrow/consumer.h"
#include "escrow/producer.h"
#include "tools/bench/measure/run.h"
#include "tools/bench/txn/lag.h"
#include "tools/bench/txn/ledger.h"
#include "tools/bench/txn/remoting_txn.h"
#include "tools/bench/txn/rocketmq_txn.h"
#include "tools/bench/txn/schedule.h"
#include "tools/bench/txn/verifier.h"

namespace escrow::bench {
namespace {

// One connection. After `Begin`, its transactions run on the I/O thread. The callbacks
// capture two words, which is as much as goes without an allocation.
class TxnDriver {
 public:
  // `ledger` may be null.
  TxnDriver(Producer producer, const Message& message, bool unawaited, Ledger* ledger)
      : message_(message), unawaited_(unawaited), ledger_(ledger), producer_(std::move(producer)) {}

  // Without a schedule, each transaction begins the next of its chain.
  void Join(Run& run, Schedule* schedule) {
    run_ = &run;
    schedule_ = schedule;
  }

  // The latency counts from `due`.
  void Begin(Clock::time_point due) {
    const absl::Status queued =
        producer_.PrepareAsync(message_, [this, due](absl::StatusOr<Prepared> half) {
          half.ok() ? Commit(*half, due) : End(half.status());
        });
    if (!queued.ok()) End(queued);
  }

  // Repeats the commits whose outcome is unknown, so that the count is that of the topic. Gives how
  // many stay unknown. For use once the chains have ended.
  std::uint64_t ResolveDoubts() {
    while (!in_doubt_.empty()) {
      const absl::Status status = producer_.Commit(in_doubt_.back()).status();
      if (IsOutcomeUnknown(status) || IsNeverSent(status)) break;
      if (status.ok()) Count(in_doubt_.back());
      in_doubt_.pop_back();
    }
    return in_doubt_.size();
  }

  const Histogram& latencies() const { return latencies_; }

 private:
  void Commit(Prepared& half, Clock::time_point due) {
    if (ledger_ != nullptr) ledger_->Prepared(half.id());
    // The commit is then a chain of its own, so that the run still lasts until it is confirmed.
    if (unawaited_) run_->AddChain();
    const absl::Status queued =
        half.CommitAsync([this, due](const absl::StatusOr<Decided>& decided) {
          if (!decided.ok()) {
            if (IsOutcomeUnknown(decided.status())) in_doubt_.push_back(IdOf(decided.status()));
            return End(decided.status());
          }
          const Clock::time_point now = Clock::now();
          latencies_.Record(now - due);
          Count(decided->id);
          unawaited_ ? End(absl::OkStatus()) : GoOn(now);
        });
    if (!queued.ok()) End(queued);
    if (unawaited_) GoOn(Clock::now());
  }

  void GoOn(Clock::time_point now) {
    schedule_ == nullptr && run_->ShouldGoOn(now) ? Begin(now) : End(absl::OkStatus());
  }

  void Count(const std::string& id) {
    run_->CountOne();
    if (ledger_ != nullptr) ledger_->Committed(id);
  }

  void End(const absl::Status& status) {
    if (schedule_ == nullptr) return run_->EndChain(status);
    run_->Note(status);
    schedule_->EndOne();
  }

  const Message& message_;
  const bool unawaited_;
  Ledger* const ledger_;
  Run* run_ = nullptr;
  Schedule* schedule_ = nullptr;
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

// With a schedule, the run has one chain, which plays it.
LoadResult DriveNatively(const TxnOptions& options, Run& run, Schedule* schedule,
                         std::deque<TxnDriver>& drivers) {
  for (TxnDriver& driver : drivers) driver.Join(run, schedule);
  std::size_t turn = 0;
  const auto begin = [&](Clock::time_point due) { drivers[turn++ % drivers.size()].Begin(due); };
  std::jthread player;
  if (schedule != nullptr) {
    player = std::jthread([&] { run.EndChain(schedule->Play(run, begin)); });
  } else {
    while (turn < options.in_flight) begin(Clock::now());
  }
  LoadResult result{.status = run.Await("committed")};
  for (TxnDriver& driver : drivers) {
    result.unknown += driver.ResolveDoubts();
    result.latencies.Merge(driver.latencies());
  }
  return result;
}

void JudgeRate(const TxnOptions& options, std::uint64_t held_back, double reached, Report& report) {
  constexpr double kLeastShare = 0.95;
  const bool kept = held_back == 0 && reached >= kLeastShare * options.rate;
  report.figures.insert(
      report.figures.end(),
      {{"rate", std::uint64_t{options.rate}}, {"held_back", held_back}, {"rate_kept", kept}});
  if (kept) return;
  report.warning = absl::StrFormat(
      "the rate of %d/s was not kept: %.0f/s were committed, and %d transactions were held back "
      "because %d (--in-flight) were under way. The latencies include that wait",
      options.rate, reached, held_back, options.in_flight);
}

absl::Status Measure(const TxnOptions& options, std::deque<TxnDriver>& drivers, Ledger* ledger,
                     Report& report) {
  std::optional<Schedule> schedule;
  if (options.rate > 0) schedule.emplace(options.rate, options.in_flight);
  Run run(options.duration, schedule || options.protocol == "remoting" ? 1 : options.in_flight);
  const auto [status, latencies, unknown] = [&] {
    if (options.protocol == "rocketmq") return DriveRocketMq(options, run, ledger);
    if (options.protocol == "remoting") return DriveRemoting(options, run, ledger);
    return DriveNatively(options, run, schedule ? &*schedule : nullptr, drivers);
  }();
  if (!status.ok() && run.done() + unknown == 0) return status;
  const double seconds = run.elapsed().count();
  const double per_second = static_cast<double>(run.done()) / seconds;
  report.figures = {{"committed", run.done()},
                    {"unknown", unknown},
                    {"seconds", seconds},
                    {"per_second", per_second},
                    {"mib_per_second", per_second * static_cast<double>(options.size) / kMiB}};
  report.AddLatencies(latencies);
  report.figures.insert(report.figures.end(), {{"in_flight", std::uint64_t{options.in_flight}},
                                               {"connections", std::uint64_t{options.connections}},
                                               {"size", options.size}});
  if (schedule) JudgeRate(options, schedule->held_back(), per_second, report);
  return status;
}

void AddLag(const Lag& lag, Report& report) {
  for (std::size_t quarter = 0; quarter < lag.by_quarter.size(); ++quarter) {
    report.figures.push_back({absl::StrCat("lag_q", quarter + 1), lag.by_quarter.at(quarter)});
  }
  report.figures.insert(report.figures.end(),
                        {{"lag_at_end", lag.at_end}, {"lag_growing", lag.growing}});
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
  const bool is_native = options.protocol == "escrow";
  while (drivers.size() < (is_native ? options.connections : 1)) {
    ESCROW_ASSIGN_OR_RETURN(Producer producer, ConnectProducer(options));
    drivers.emplace_back(std::move(producer), message, options.unawaited,
                         options.consume ? &ledger : nullptr);
  }
  // It has shown that the broker is there, and the I/O thread would only take turns at polling.
  if (!is_native) drivers.clear();
  if (!options.consume) return Measure(options, drivers, nullptr, report);

  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, Consumer::Connect({.brokers = options.brokers,
                                                                .group = options.group,
                                                                .connection = options.connection}));
  Verifier verifier(std::move(consumer), options.topic, ledger);
  ESCROW_RETURN_IF_ERROR(verifier.Start());
  LagWatch watch(ledger, options.duration);
  const absl::Status measured = Measure(options, drivers, &ledger, report);
  const Lag lag = watch.Stop(options.rate > 0 ? 0 : options.in_flight);
  ESCROW_RETURN_IF_ERROR(measured);
  ESCROW_RETURN_IF_ERROR(verifier.Finish());
  report.AddLatencies(ledger.delivery_latencies(), "delivery_");
  AddLag(lag, report);
  return Verify(ledger.balance(), report);
}

}  // namespace

Report RunTxn(const TxnOptions& options) {
  Report report;
  report.status = RunTxnInto(options, report);
  return report;
}

}  // namespace escrow::bench
