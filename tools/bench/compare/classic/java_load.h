// Runs ClassicLoad.java. One JVM serves every broker, so each gets the same compiled code.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/bench/compare/classic/jvm.h"
#include "tools/bench/compare/plan.h"
#include "tools/bench/measure/report.h"
#include "tools/launcher/temp_dir.h"

namespace escrow::bench {

// Starts nothing before its first turn. A broker's clients stay connected between its turns.
class JavaLoad {
 public:
  explicit JavaLoad(const CompareOptions& options) : options_(options) {}

  // Returns once the consumer has every committed message, and the JVMs have stopped compiling,
  // which would take a processor from the next turn. `broker` is null unless that is a JVM.
  absl::StatusOr<Report> Measure(const std::string& name_server, const Jvm* broker,
                                 const Workload& workload, std::chrono::milliseconds duration);
  // Unmeasured turns of both kinds. A JVM's compilers get little done beside 64 busy threads, so
  // one long turn would leave most of its code slow.
  absl::Status WarmUp(const std::string& name_server, const Jvm* broker);

 private:
  void Start();

  const CompareOptions& options_;
  std::optional<launcher::TempDir> home_;
  launcher::Descriptor turns_;
  std::optional<Jvm> jvm_;
};

}  // namespace escrow::bench
