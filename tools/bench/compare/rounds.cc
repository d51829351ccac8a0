#include "tools/bench/compare/rounds.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/status_macros.h"
#include "tools/bench/compare/output/tables.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {
namespace {

absl::Status CheckCounts(const Report& report) {
  const double committed = report.Find("committed").value_or(0);
  if (committed == 0) return absl::InternalError("nothing was committed; raise --duration");
  for (const char* count : {"stored", "delivered"}) {
    const double found = report.Find(count).value_or(committed);
    if (found == committed) continue;
    return absl::DataLossError(
        absl::StrFormat("%.0f were committed, but %.0f %s", committed, found, count));
  }
  return absl::OkStatus();
}

absl::Status Blame(const std::string& whom, const absl::Status& status) {
  if (WasInterrupted()) return absl::CancelledError("interrupted");
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(whom, ": ", status.message()));
}

absl::StatusOr<Report> MeasureAndCheck(Contender& contender, const Workload& workload,
                                       const Variant& variant, std::chrono::milliseconds duration) {
  absl::StatusOr<Report> report =
      CatchAsStatus([&] { return contender.Measure(workload, variant, duration); });
  ESCROW_RETURN_IF_ERROR(Blame(absl::StrCat(contender.label().title, ", ", workload.title),
                               report.ok() ? CheckCounts(*report) : report.status()));
  return report;
}

// So that the file system does not finish deleting one turn's data during the next.
void SettleDeletions(const std::string& directory) {
  const int file = ::open(directory.c_str(), O_RDONLY | O_CLOEXEC);
  ::fsync(file);
  ::close(file);
}

std::string Remarks(const Report& report) {
  std::string text;
  const auto add = [&](const char* figure, const auto& format) {
    if (const std::optional<double> value = report.Find(figure)) {
      absl::StrAppendFormat(&text, format, *value);
    }
  };
  using Format = absl::ParsedFormat<'f'>;
  add("p99_ms", Format(", p99 %.1f ms"));
  add("delivery_p50_ms", Format(", to the consumer p50 %.2f ms"));
  add("delivery_p99_ms", Format(" and p99 %.1f ms"));
  add("lag_at_end", Format(", lag %.0f"));
  add("recycled_percent", Format(", %.0f%% recycled"));
  return text;
}

bool TakesPart(const CompareOptions& options, const std::vector<Row>& rows,
               const Contender& contender) {
  return IsChosen(options.contenders, contender.label().name) &&
         std::ranges::any_of(rows, [&](const Row& row) { return contender.Takes(row.workload); });
}

class Rounds {
 public:
  Rounds(const CompareOptions& options, Table table, std::ostream& progress)
      : options_(options), progress_(progress) {
    for (const Row& row : ChosenRows(options, table)) {
      comparison_.rows.push_back(row);
      if (std::ranges::count(comparison_.workloads, row.workload.name, &Workload::name) == 0) {
        comparison_.workloads.push_back(row.workload);
      }
    }
  }

  absl::Status Enter(Contender& contender) {
    const Contender::Label label = contender.label();
    if (!TakesPart(options_, comparison_.rows, contender)) return absl::OkStatus();
    progress_ << "Starting: " << label.title << '\n';
    const absl::StatusOr<std::string> version = CatchAsStatus([&] { return contender.Start(); });
    ESCROW_RETURN_IF_ERROR(Blame(label.title, version.status()));
    if (!version->empty() && std::ranges::count(comparison_.versions, *version) == 0) {
      comparison_.versions.push_back(*version);
    }
    comparison_.contenders.push_back(label);
    entered_.push_back(&contender);
    return absl::OkStatus();
  }

  absl::StatusOr<Comparison> Play() {
    for (std::uint32_t round = 1; round <= options_.rounds; ++round) {
      for (const Workload& workload : comparison_.workloads) {
        progress_ << "Round " << round << " of " << options_.rounds << ": " << workload.title
                  << '\n';
        for (Contender* contender : entered_) {
          if (contender->Takes(workload)) ESCROW_RETURN_IF_ERROR(Turn(*contender, workload));
        }
      }
    }
    return comparison_;
  }

 private:
  std::chrono::milliseconds TurnOf(const Contender& contender) const {
    return contender.label().is_limit ? std::min(options_.duration, kLongestLimitTurn)
                                      : options_.duration;
  }

  absl::Status Turn(Contender& contender, const Workload& workload) {
    SettleDeletions(options_.directory);
    Cell& cell = comparison_.cells[{workload.name, contender.label().name}];
    if (cell.rounds.empty()) ESCROW_RETURN_IF_ERROR(ChooseVariant(contender, workload, cell));
    ESCROW_ASSIGN_OR_RETURN(const Report report,
                            MeasureAndCheck(contender, workload, cell.variant, TurnOf(contender)));
    Show(contender, report, Remarks(report));
    cell.rounds.push_back(report);
    return absl::OkStatus();
  }

  absl::Status ChooseVariant(Contender& contender, const Workload& workload, Cell& cell) {
    const std::vector<Variant> variants = contender.VariantsFor(workload);
    cell.variant = variants.front();
    if (variants.size() == 1) return absl::OkStatus();
    double best = std::numeric_limits<double>::lowest();
    for (const Variant& variant : variants) {
      ESCROW_ASSIGN_OR_RETURN(const Report trial,
                              MeasureAndCheck(contender, workload, variant, TurnOf(contender) / 3));
      Show(contender, trial, Remarks(trial) + ", in a trial with " + variant.text);
      cell.trials.emplace_back(variant.text, *trial.Find("per_second"));
      const double merit = contender.Merit(trial);
      if (merit > best) cell.variant = variant;
      best = std::max(best, merit);
    }
    return absl::OkStatus();
  }

  void Show(const Contender& contender, const Report& report, const std::string& remarks) {
    progress_ << absl::StrFormat("  %-28s%9s/s%s\n", contender.label().title,
                                 Rounded(*report.Find("per_second")), remarks);
  }

  const CompareOptions& options_;
  std::ostream& progress_;
  std::vector<Contender*> entered_;
  Comparison comparison_;
};

}  // namespace

bool HasTurns(const CompareOptions& options, Table table,
              std::span<const std::unique_ptr<Contender>> contenders) {
  return std::ranges::any_of(contenders, [&](const std::unique_ptr<Contender>& contender) {
    return TakesPart(options, ChosenRows(options, table), *contender);
  });
}

absl::StatusOr<Comparison> RunRounds(const CompareOptions& options, Table table,
                                     std::span<const std::unique_ptr<Contender>> contenders,
                                     std::ostream& progress) {
  Rounds rounds(options, table, progress);
  for (const std::unique_ptr<Contender>& contender : contenders) {
    ESCROW_RETURN_IF_ERROR(rounds.Enter(*contender));
  }
  return rounds.Play();
}

}  // namespace escrow::bench
