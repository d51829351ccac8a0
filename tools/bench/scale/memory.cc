// Scenarios about the broker's memory: at rest, and with clients that would fill it.
#include <csignal>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tools/bench/scale/scenarios.h"

namespace escrow::bench {
namespace {

// Applies a load of messages to "orders", and checks that the topic gained just those.
absl::StatusOr<Outcome> ApplyAndVerify(Fixture& fixture, const Load& load,
                                       std::span<Producer> producers) {
  const std::uint64_t before = fixture.probe().CountMessages("orders").value_or(0);
  ESCROW_ASSIGN_OR_RETURN(Outcome outcome, Apply(load, producers));
  ESCROW_RETURN_IF_ERROR(
      ExpectCount("messages", fixture.probe().CountMessages("orders"), before + outcome.done));
  return outcome;
}

void NoteRest(Fixture& fixture, const std::string& prefix) {
  const Clock::time_point start = Clock::now();
  const double cpu_before = fixture.broker().CpuSeconds();
  std::this_thread::sleep_for(fixture.options().duration);
  fixture.Note(prefix + "cpu_percent",
               100 * (fixture.broker().CpuSeconds() - cpu_before) / SecondsSince(start));
  fixture.NoteMegabytes(prefix + "rss_mb", fixture.broker().ResidentBytes());
}

}  // namespace

absl::Status Idle(Fixture& fixture) {
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, fixture.NewProducers(1));
  NoteRest(fixture, "");
  const Load load{.message = fixture.MessagesTo("orders"), .duration = fixture.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome outcome, ApplyAndVerify(fixture, load, producers));
  ESCROW_ASSIGN_OR_RETURN(const Probe::Totals totals, fixture.probe().GetTotals());
  fixture.Note("log_bytes_per_txn", totals.log_bytes / std::max<std::uint64_t>(outcome.done, 1));
  // The index has yet to catch up.
  std::this_thread::sleep_for(fixture.options().duration);
  NoteRest(fixture, "after_load_");
  return absl::OkStatus();
}

absl::Status FastProducer(Fixture& fixture) {
  const ScaleOptions& options = fixture.options();
  ESCROW_RETURN_IF_ERROR(
      fixture.Start({absl::StrCat("--retention-size=", options.retention_size)}));
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, fixture.NewProducers(1));
  // Empty bodies press on the index, and large ones on the disk.
  Load load{.action = Action::kSend,
            .message = fixture.MessagesTo("orders", 0),
            .in_flight = 16000,
            .duration = options.duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome empty, ApplyAndVerify(fixture, load, producers));
  fixture.Note("empty_per_second", empty.per_second());
  fixture.NotePeakMemory("empty_peak_rss_mb");
  load.message = fixture.MessagesTo("orders", options.large_size);
  load.in_flight = 256;
  ESCROW_ASSIGN_OR_RETURN(const Outcome large, ApplyAndVerify(fixture, load, producers));
  fixture.Note("large_per_second", large.per_second());
  fixture.NotePeakMemory();
  return absl::OkStatus();
}

absl::Status StuckConsumer(Fixture& fixture) {
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, fixture.NewProducers(1));
  Probe stuck(fixture.broker().address());
  ESCROW_RETURN_IF_ERROR(stuck.PullAndNeverRead("stuck", "orders"));
  const Load load{.action = Action::kSend,
                  .message = fixture.MessagesTo("orders"),
                  .count = 1 + fixture.options().backlog / 10 / fixture.options().size};
  ESCROW_ASSIGN_OR_RETURN(const Outcome sent, ApplyAndVerify(fixture, load, producers));
  fixture.NoteSpeed("send", sent);
  fixture.NotePeakMemory();

  std::atomic<std::uint64_t> delivered = 0;
  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, fixture.NewConsumer("healthy"));
  ESCROW_ASSIGN_OR_RETURN(Subscription reading, CountDeliveries(consumer, "orders", delivered));
  ESCROW_RETURN_IF_ERROR(AwaitCount("deliveries", [&] { return delivered.load(); }, sent.done));
  fixture.Note("delivered_to_another_group", sent.done);
  return reading.Close();
}

absl::Status Connections(Fixture& fixture) {
  const std::uint32_t connections = fixture.options().connections;
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, fixture.NewProducers(connections));
  fixture.NoteMegabytes("rss_mb", fixture.broker().ResidentBytes());
  const Load load{.message = fixture.MessagesTo("orders"),
                  .in_flight = connections,
                  .duration = fixture.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome outcome, ApplyAndVerify(fixture, load, producers));
  fixture.NoteSpeed("txn", outcome);
  fixture.NotePeakMemory();
  return absl::OkStatus();
}

absl::Status LargeFrames(Fixture& fixture) {
  const std::uint32_t connections = fixture.options().connections;
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_ASSIGN_OR_RETURN(std::vector<Producer> producers, fixture.NewProducers(connections));
  // The broker stands still until the last frame is made, so that they all arrive together.
  fixture.broker().Signal(SIGSTOP);
  const auto large = fixture.MessagesTo("orders", fixture.options().large_size);
  Clock::time_point thawed_at;
  const auto thaw_at_last = [&](std::uint64_t number) {
    if (number + 1 == connections) {
      thawed_at = Clock::now();
      fixture.broker().Signal(SIGCONT);
    }
    return large(number);
  };
  const Load at_once{
      .action = Action::kSend, .message = thaw_at_last, .in_flight = connections, .is_over = [] {
        return true;
      }};
  ESCROW_RETURN_IF_ERROR(Apply(at_once, producers).status());
  fixture.Note("seconds", SecondsSince(thawed_at));
  fixture.NotePeakMemory();
  return ExpectCount("messages", fixture.probe().CountMessages("orders"), connections);
}

}  // namespace escrow::bench
