// Escrow as a contender, under `escrow-bench txn`.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/broker/local_broker.h"
#include "tools/bench/broker/probe.h"
#include "tools/bench/compare/contenders/contenders.h"
#include "tools/bench/compare/contenders/segment_tracker.h"
#include "tools/bench/measure/run.h"
#include "tools/bench/txn/txn.h"

namespace escrow::bench {
namespace {

class EscrowContender final : public Contender {
 public:
  EscrowContender(const CompareOptions& options, std::string name)
      : options_(options), name_(std::move(name)) {}

  Label label() const override {
    if (is_unawaited()) {
      return {
          name_, "Escrow, commit not awaited",
          "is the same broker under `escrow-bench txn --unawaited`. As with a [guard](guard.md) "
          "that does not wait for the release, the producer awaits the half, queues the commit "
          "and goes on, so a commit shares a frame and a sync with the next half. Only "
          "confirmed commits count."};
    }
    if (!is_native()) {
      return {name_, "Escrow, RocketMQ's protocol",
              "is the same broker under `escrow-bench txn --protocol rocketmq`: two unary calls a "
              "transaction, both awaited."};
    }
    return {name_, "Escrow",
            absl::StrCat(
                "is a new broker for each turn, under `escrow-bench txn`, which uses the C++ SDK "
                "[as it comes](sdk.md#speed), on one connection unless stated. All "
                "connections share the SDK's one I/O thread. The broker's settings are "
                "the defaults, except that for recycling the "
                "same load first fills a `--retention-size` of ",
                FormatByteSize(options_.retention_size),
                ", and the log's files are checked to be reused ones.")};
  }

  bool Takes(const Workload& workload) const override {
    if (is_unawaited()) return workload.in_flight == workload.connections;
    return is_native() || (workload.rate == 0 && workload.in_flight <= 256);
  }

  absl::StatusOr<std::string> Start() override {
    return is_native() ? "Escrow " ESCROW_VERSION : "";
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& /*variant*/,
                                 std::chrono::milliseconds duration) override {
    std::vector<std::string> flags = options_.broker_flags;
    if (workload.recycle)
      flags.push_back(absl::StrCat("--retention-size=", options_.retention_size));
    const LocalBroker broker(options_.directory, flags);
    absl::StatusOr<Report> report = MeasureOn(broker, workload, duration);
    if (report.ok()) return report;
    return absl::InternalError(absl::StrCat(report.status().message(), broker.LogTail()));
  }

 private:
  bool is_native() const { return name_ == "escrow"; }
  bool is_unawaited() const { return name_ == "unawaited"; }

  absl::StatusOr<Report> MeasureOn(const LocalBroker& broker, const Workload& workload,
                                   std::chrono::milliseconds duration) const {
    const TxnOptions load{.brokers = {broker.address()},
                          .in_flight = workload.in_flight,
                          .connections = workload.connections,
                          .rate = workload.rate,
                          .size = workload.size,
                          .duration = duration,
                          .consume = workload.consume,
                          .unawaited = is_unawaited(),
                          .protocol = is_unawaited() ? "escrow" : name_};
    SegmentTracker tracker(broker.data_dir() / "log");
    std::string first_segment;
    if (workload.recycle) {
      ESCROW_ASSIGN_OR_RETURN(first_segment, FillUntilRecycling(load, tracker));
    }
    Report report = RunTxn(load);
    ESCROW_RETURN_IF_ERROR(report.status);
    if (workload.recycle) {
      ESCROW_ASSIGN_OR_RETURN(const double percent, RecycledPercent(tracker, first_segment));
      report.figures.push_back({"recycled_percent", percent});
    }
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t stored,
                            Probe(broker.address()).CountMessages(load.topic));
    report.figures.push_back({"stored", stored});
    return report;
  }

  // Gives the name of the segment that is being written, which is a recycled one.
  absl::StatusOr<std::string> FillUntilRecycling(TxnOptions load, SegmentTracker& tracker) const {
    load.topic = "warm-up";
    load.protocol = "escrow";
    load.duration = std::chrono::milliseconds(250);
    const double most = 8.0 * static_cast<double>(std::max(options_.retention_size, kGiB));
    for (double written = 0; written < most && !WasInterrupted();) {
      const Report burst = RunTxn(load);
      ESCROW_RETURN_IF_ERROR(burst.status);
      written += *burst.Find("committed") * static_cast<double>(load.size);
      const std::map<std::string, bool> segments = tracker.Scan();
      if (!segments.empty() && segments.rbegin()->second) return segments.rbegin()->first;
    }
    return absl::InternalError("the broker recycles no segment");
  }

  // Of the segments from `first` on that are still there.
  static absl::StatusOr<double> RecycledPercent(SegmentTracker& tracker, const std::string& first) {
    const std::map<std::string, bool> segments = tracker.Scan();
    const auto from = segments.lower_bound(first);
    const auto recycled =
        std::count_if(from, segments.end(), [](const auto& each) { return each.second; });
    if (recycled == 0) return absl::InternalError("the broker stopped recycling segments");
    return 100.0 * static_cast<double>(recycled) /
           static_cast<double>(std::distance(from, segments.end()));
  }

  const CompareOptions& options_;
  const std::string name_;
};

}  // namespace

std::unique_ptr<Contender> NewEscrow(const CompareOptions& options, const std::string& name) {
  return std::make_unique<EscrowContender>(options, name);
}

}  // namespace escrow::bench
