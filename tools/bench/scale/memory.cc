// Scenarios about the broker's memory: at rest, and with clients that would fill it.
#include <csignal>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tools/bench/scale/scenarios.h"

namespace escrow::bench {
namespace {

// Applies a load of messages to "orders", and checks that the topic gained just those.
absl::StatusOr<Outcome> ApplyAndVerify(Stage& stage, const Load& load,
                                       std::span<Producer> producers) {
  const std::uint64_t before = stage.probe().CountMessages("orders").value_or(0);
  ESCROW_ASSIGN_OR_RETURN(Outcome outcome, Apply(load, producers));
  ESCROW_RETURN_IF_ERROR(
      ExpectCount("messages", stage.probe().CountMessages("orders"), before + outcome.done));
  return outcome;
}

void NoteRest(Stage& stage, const std::string& prefix) {
  const Clock::time_point start = Clock::now();
  const double cpu_before = stage.broker().CpuSeconds();
  std::this_thread::sleep_for(stage.options().duration);
  stage.Note(prefix + "cpu_percent",
             100 * (stage.broker().CpuSeconds() - cpu_before) / SecondsSince(start));
  stage.NoteMegabytes(prefix + "rss_mb", stage.broker().ResidentBytes());
}

}  // namespace

absl::Status Idle(Stage& stage) {
  ESCROW_RETURN_IF_ERROR(stage.Start());
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, stage.NewProducers(1));
  NoteRest(stage, "");
  const Load load{.message = stage.MessagesTo("orders"), .duration = stage.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome outcome, ApplyAndVerify(stage, load, producers));
  ESCROW_ASSIGN_OR_RETURN(const Probe::Totals totals, stage.probe().GetTotals());
  stage.Note("log_bytes_per_txn", totals.log_bytes / std::max<std::uint64_t>(outcome.done, 1));
  // The index has yet to catch up.
  std::this_thread::sleep_for(stage.options().duration);
  NoteRest(stage, "after_load_");
  return absl::OkStatus();
}

absl::Status FastProducer(Stage& stage) {
  const ScaleOptions& options = stage.options();
  ESCROW_RETURN_IF_ERROR(stage.Start({absl::StrCat("--retention-size=", options.retention_size)}));
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, stage.NewProducers(1));
  // Empty bodies press on the index, and large ones on the disk.
  Load load{.action = Action::kSend,
            .message = stage.MessagesTo("orders", 0),
            .in_flight = 16000,
            .duration = options.duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome empty, ApplyAndVerify(stage, load, producers));
  stage.Note("empty_per_second", empty.per_second());
  stage.NotePeakMemory("empty_peak_rss_mb");
  load.message = stage.MessagesTo("orders", options.large_size);
  load.in_flight = 256;
  ESCROW_ASSIGN_OR_RETURN(const Outcome large, ApplyAndVerify(stage, load, producers));
  stage.Note("large_per_second", large.per_second());
  stage.NotePeakMemory();
  return absl::OkStatus();
}

absl::Status StuckConsumer(Stage& stage) {
  ESCROW_RETURN_IF_ERROR(stage.Start());
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, stage.NewProducers(1));
  Probe stuck(stage.broker().address());
  ESCROW_RETURN_IF_ERROR(stuck.PullAndNeverRead("stuck", "orders"));
  const Load load{.action = Action::kSend,
                  .message = stage.MessagesTo("orders"),
                  .count = 1 + stage.options().backlog / 10 / stage.options().size};
  ESCROW_ASSIGN_OR_RETURN(const Outcome sent, ApplyAndVerify(stage, load, producers));
  stage.NoteSpeed("send", sent);
  stage.NotePeakMemory();

  std::atomic<std::uint64_t> delivered = 0;
  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, stage.NewConsumer("healthy"));
  ESCROW_ASSIGN_OR_RETURN(Subscription reading, CountDeliveries(consumer, "orders", delivered));
  ESCROW_RETURN_IF_ERROR(AwaitCount("deliveries", [&] { return delivered.load(); }, sent.done));
  stage.Note("delivered_to_another_group", sent.done);
  return reading.Close();
}

absl::Status Connections(Stage& stage) {
  const std::uint32_t connections = stage.options().connections;
  ESCROW_RETURN_IF_ERROR(stage.Start());
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, stage.NewProducers(connections));
  stage.NoteMegabytes("rss_mb", stage.broker().ResidentBytes());
  const Load load{.message = stage.MessagesTo("orders"),
                  .in_flight = connections,
                  .duration = stage.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome outcome, ApplyAndVerify(stage, load, producers));
  stage.NoteSpeed("txn", outcome);
  stage.NotePeakMemory();
  return absl::OkStatus();
}

absl::Status LargeFrames(Stage& stage) {
  const std::uint32_t connections = stage.options().connections;
  ESCROW_RETURN_IF_ERROR(stage.Start());
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, stage.NewProducers(connections));
  // The broker stands still until the last frame is made, so that they all arrive together.
  stage.broker().Signal(SIGSTOP);
  const auto large = stage.MessagesTo("orders", stage.options().large_size);
  Clock::time_point thawed_at;
  const auto thaw_at_last = [&](std::uint64_t number) {
    if (number + 1 == connections) {
      thawed_at = Clock::now();
      stage.broker().Signal(SIGCONT);
    }
    return large(number);
  };
  const Load at_once{
      .action = Action::kSend, .message = thaw_at_last, .in_flight = connections, .is_over = [] {
        return true;
      }};
  ESCROW_RETURN_IF_ERROR(Apply(at_once, producers).status());
  stage.Note("seconds", SecondsSince(thawed_at));
  stage.NotePeakMemory();
  return ExpectCount("messages", stage.probe().CountMessages("orders"), connections);
}

}  // namespace escrow::bench
