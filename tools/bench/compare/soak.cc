#include "tools/bench/compare/soak.h"

#include <future>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/status_macros.h"
#include "tools/bench/broker/local_broker.h"
#include "tools/bench/broker/probe.h"
#include "tools/bench/compare/output/tables.h"
#include "tools/bench/measure/run.h"
#include "tools/bench/txn/txn.h"

namespace escrow::bench {
namespace {

// Ends early if the load fails.
absl::Status WatchParts(const LocalBroker& broker, const TxnOptions& load,
                        const std::shared_future<Report>& running, SoakResult& soak,
                        std::ostream& progress) {
  Probe probe(broker.address());
  const Clock::time_point started_at = Clock::now();
  Clock::time_point counted_at = started_at;
  std::uint64_t counted = 0;
  while (soak.parts.size() < SoakResult::kParts) {
    const Clock::time_point until = started_at + load.duration * (std::ssize(soak.parts) + 1) /
                                                     std::int64_t{SoakResult::kParts};
    if (running.wait_until(until) == std::future_status::ready) {
      ESCROW_RETURN_IF_ERROR(running.get().status);
    }
    if (WasInterrupted()) return absl::CancelledError("interrupted");
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t count, probe.CountMessages(load.topic));
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> span = now - std::exchange(counted_at, now);
    const SoakResult::Part part{
        .per_second = static_cast<double>(count - std::exchange(counted, count)) / span.count(),
        .resident_mb = static_cast<double>(broker.ResidentBytes()) / 1e6,
        .disk_mb = static_cast<double>(broker.DiskBytes()) / 1e6};
    soak.parts.push_back(part);
    progress << absl::StrFormat("  %2d of %d %9s/s, %s MB resident\n", soak.parts.size(),
                                SoakResult::kParts, Rounded(part.per_second),
                                Rounded(part.resident_mb));
  }
  return absl::OkStatus();
}

absl::Status SoakOn(const LocalBroker& broker, SoakResult& soak, std::ostream& progress) {
  const TxnOptions load{.brokers = {broker.address()}, .duration = soak.duration};
  Probe probe(broker.address());
  ESCROW_RETURN_IF_ERROR(probe.CreateTopic(load.topic));
  const std::shared_future<Report> running = std::async(std::launch::async, RunTxn, load);
  ESCROW_RETURN_IF_ERROR(WatchParts(broker, load, running, soak, progress));
  ESCROW_RETURN_IF_ERROR(running.get().status);
  soak.committed = static_cast<std::uint64_t>(*running.get().Find("committed"));
  soak.peak_resident_mb = static_cast<double>(broker.PeakResidentBytes()) / 1e6;
  ESCROW_ASSIGN_OR_RETURN(const std::uint64_t stored, probe.CountMessages(load.topic));
  if (stored == soak.committed) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat(soak.committed, " were committed, but ", stored, " stored"));
}

}  // namespace

absl::StatusOr<SoakResult> RunSoak(const CompareOptions& options, std::ostream& progress) {
  progress << "Flat out for " << FormatDuration(options.soak) << '\n';
  std::vector<std::string> flags = options.broker_flags;
  flags.push_back(absl::StrCat("--retention-size=", kSoakRetention));
  const LocalBroker broker(options.directory, flags);
  SoakResult soak{.duration = options.soak};
  const absl::Status status = SoakOn(broker, soak, progress);
  if (status.ok()) return soak;
  if (WasInterrupted()) return absl::CancelledError("interrupted");
  return absl::InternalError(absl::StrCat("the soak: ", status.message(), broker.LogTail()));
}

}  // namespace escrow::bench
