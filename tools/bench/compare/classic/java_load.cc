#include "tools/bench/compare/classic/java_load.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>
#include <sstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/txn/lag.h"

namespace escrow::bench {
namespace {

absl::StatusOr<Report> ReportOfTurn(const std::string& answer, const Workload& workload) {
  std::map<std::string, std::uint64_t> numbers;
  std::vector<Ledger::Balance> samples;
  std::istringstream lines(answer);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name;
    words >> name;
    if (name == "sample") {
      Ledger::Balance& sample = samples.emplace_back();
      words >> sample.delivered >> sample.missing;
    } else {
      words >> numbers[name];
    }
  }
  if (samples.empty() || numbers["nanoseconds"] == 0) {
    return absl::InternalError("the Java load gave no figures:\n" + launcher::Tail(answer));
  }
  const Lag lag = Lag::Of(samples, workload.in_flight);
  Report report;
  report.AddRate(numbers["committed"], std::chrono::nanoseconds(numbers["nanoseconds"]));
  for (const char* name : {"delivered", "duplicates", "refused"}) {
    report.figures.push_back({name, numbers[name]});
  }
  report.figures.insert(report.figures.end(),
                        {{"lag_at_end", lag.at_end}, {"lag_growing", lag.growing}});
  return report;
}

}  // namespace

absl::StatusOr<Report> JavaLoad::Measure(const std::string& name_server, const Jvm* broker,
                                         const Workload& workload,
                                         std::chrono::milliseconds duration) {
  if (!jvm_) Start();
  const std::size_t earlier = jvm_->out().size();
  const std::string turn = absl::StrCat(name_server, " ", workload.in_flight, " ", workload.size,
                                        " ", duration.count(), "\n");
  launcher::OrThrow(::write(turns_.get(), turn.data(), turn.size()), "write");
  std::string answer;
  const auto is_done = [&] {
    answer = jvm_->out().substr(earlier);
    return answer.find("\ndone\n") != std::string::npos;
  };
  ESCROW_RETURN_IF_ERROR(jvm_->Await(is_done, (2 * duration) + (5 * launcher::kPatience)));
  jvm_->AwaitCompilers(2 * duration);
  if (broker != nullptr) broker->AwaitCompilers(2 * duration);
  return ReportOfTurn(answer, workload);
}

absl::Status JavaLoad::WarmUp(const std::string& name_server, const Jvm* broker) {
  constexpr int kTurns = 12;
  for (int turn = 0; turn < kTurns; ++turn) {
    const Workload workload{.in_flight = turn % 2 == 0 ? 64U : 1U};
    ESCROW_RETURN_IF_ERROR(
        Measure(name_server, broker, workload, WarmUpTime(options_) / kTurns).status());
  }
  return absl::OkStatus();
}

void JavaLoad::Start() {
  const std::filesystem::path pipe = home_.emplace(options_.directory).path() / "turns";
  launcher::OrThrow(::mkfifo(pipe.c_str(), S_IRUSR | S_IWUSR), "mkfifo");
  // For reading too, so that it waits for no reader.
  turns_ =
      launcher::Descriptor(launcher::OrThrow(::open(pipe.c_str(), O_RDWR | O_CLOEXEC), "open"));
  jvm_.emplace(options_.rocketmq_jars, home_->path(),
               launcher::Command{"-Xms512m", "-Xmx512m", "-XX:MaxDirectMemorySize=512m",
                                 "-XX:+UseParallelGC", ESCROW_CLASSIC_LOAD, pipe});
}

}  // namespace escrow::bench
