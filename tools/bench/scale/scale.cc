#include "tools/bench/scale/scale.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "tools/bench/scale/scenarios.h"

namespace escrow::bench {
namespace {

struct Scenario {
  const char* name;
  absl::Status (*play)(Fixture&);
};

constexpr auto kScenarios = std::to_array<Scenario>({
    {"idle", Idle},
    {"pending", Pending},
    {"parked", Parked},
    {"delayed", Delayed},
    {"topics", Topics},
    {"backlog", Backlog},
    {"catch-up", CatchUp},
    {"fast-producer", FastProducer},
    {"stuck-consumer", StuckConsumer},
    {"connections", Connections},
    {"large-frames", LargeFrames},
    {"soak", Soak},
});

void AllowManyConnections() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

std::vector<std::string> ScenarioNames() {
  std::vector<std::string> names(kScenarios.size());
  std::ranges::transform(kScenarios, names.begin(), &Scenario::name);
  return names;
}

Report RunScale(const ScaleOptions& options) {
  CatchInterrupts();
  AllowManyConnections();
  Report report;
  for (const Scenario& scenario : kScenarios) {
    const char* name = scenario.name;
    if (!options.scenarios.empty() && std::ranges::count(options.scenarios, name) == 0) continue;
    if (::isatty(STDERR_FILENO) != 0) std::cerr << "Running " << name << '\n';
    Fixture fixture(options, name, report);
    if (const absl::Status status = CatchAsStatus([&] { return scenario.play(fixture); });
        !status.ok()) {
      report.status =
          absl::InternalError(absl::StrCat(name, ": ", status.message(), fixture.LogTail()));
      break;
    }
  }
  return report;
}

}  // namespace escrow::bench
