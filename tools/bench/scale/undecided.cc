// Scenarios with many undecided transactions, or many messages that wait for their time.
#include "tools/bench/scale/scenarios.h"

namespace escrow::bench {
namespace {

absl::StatusOr<std::uint64_t> CountUndecided(Stage& stage) {
  ESCROW_ASSIGN_OR_RETURN(const Probe::Totals totals, stage.probe().GetTotals());
  return totals.undecided;
}

absl::Status TimeListing(Stage& stage, const std::string& figure, const Probe::Listing& listing,
                         std::uint64_t expected) {
  const Clock::time_point start = Clock::now();
  ESCROW_RETURN_IF_ERROR(ExpectCount("listed", stage.probe().CountListed(listing), expected));
  stage.Note(figure, 1000 * SecondsSince(start));
  return absl::OkStatus();
}

}  // namespace

absl::Status Pending(Stage& stage) {
  const std::uint64_t halves = stage.options().pending;
  ESCROW_RETURN_IF_ERROR(stage.Start());
  ESCROW_ASSIGN_OR_RETURN(Producer producer, stage.NewProducer());
  const Load abandon{.action = Action::kPrepareAndAbandon,
                     .message = stage.MessagesTo("common"),
                     .in_flight = 1024,
                     .count = halves - 1};
  ESCROW_RETURN_IF_ERROR(Apply(abandon, producer).status());
  // The filter has to pass all the others to find this one.
  ESCROW_RETURN_IF_ERROR(producer.Prepare({.topic = "rare"}).status());
  stage.Note("halves", halves);
  stage.NoteMegabytes("rss_mb", stage.broker().ResidentBytes());

  const Load commit{.message = stage.MessagesTo("busy"), .duration = stage.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome beside, Apply(commit, producer));
  ESCROW_RETURN_IF_ERROR(ExpectCount("messages", stage.probe().CountMessages("busy"), beside.done));
  stage.NoteSpeed("txn", beside);
  ESCROW_RETURN_IF_ERROR(TimeListing(stage, "first_page_ms", {.first_page_only = true},
                                     std::min<std::uint64_t>(halves, 1000)));
  ESCROW_RETURN_IF_ERROR(TimeListing(stage, "filtered_list_ms", {.topic = "rare"}, 1));
  stage.NotePeakMemory();

  ESCROW_RETURN_IF_ERROR(stage.CrashAndRestart());
  stage.NotePeakMemory("restart_peak_rss_mb");
  return ExpectCount("undecided", CountUndecided(stage), halves);
}

absl::Status Parked(Stage& stage) {
  const std::uint64_t halves = stage.options().parked;
  // These only hasten the parking. The probes that end it keep their default pace.
  ESCROW_RETURN_IF_ERROR(stage.Start({"--check-after=100ms", "--max-checks=1"}));
  std::atomic<bool> database_is_up = false;
  std::atomic<std::uint64_t> checks = 0;
  const auto on_check = [&](const Check& check) {
    ++checks;
    if (!database_is_up) return Unknown("the database is down");
    return check.messages.front().tag == "paid" ? Commit() : Rollback();
  };
  ESCROW_ASSIGN_OR_RETURN(Producer producer, stage.NewProducer(on_check));
  const auto every_other_paid = [order = stage.MessagesTo("orders")](std::uint64_t number) {
    Message message = order(number);
    message.tag = number % 2 == 0 ? "paid" : "failed";
    return message;
  };
  const Load abandon{
      .action = Action::kPrepareAndAbandon, .message = every_other_paid, .count = halves};
  ESCROW_RETURN_IF_ERROR(Apply(abandon, producer).status());
  // Listing all the while would slow the checks down.
  const auto count_checks = [&] { return std::min(checks.load(), halves); };
  ESCROW_RETURN_IF_ERROR(AwaitCount("checks", count_checks, halves));
  const auto count_unparked = [&] {
    return stage.probe().CountListed({.without_parked = true, .first_page_only = true});
  };
  ESCROW_RETURN_IF_ERROR(AwaitCount("left to park", count_unparked, 0));
  ESCROW_RETURN_IF_ERROR(ExpectCount("parked", CountUndecided(stage), halves));
  stage.Note("halves", halves);

  database_is_up = true;
  const Clock::time_point start = Clock::now();
  ESCROW_RETURN_IF_ERROR(AwaitCount("undecided", [&] { return CountUndecided(stage); }, 0));
  stage.Note("settle_seconds", SecondsSince(start));
  stage.NotePeakMemory();
  return ExpectCount("messages", stage.probe().CountMessages("orders"), (halves + 1) / 2);
}

absl::Status Delayed(Stage& stage) {
  const std::uint64_t waiting = stage.options().pending;
  ESCROW_RETURN_IF_ERROR(stage.Start());
  ESCROW_ASSIGN_OR_RETURN(Producer producer, stage.NewProducer());
  const auto due_in = [&](const std::string& topic, std::chrono::milliseconds least) {
    return [least, reminder = stage.MessagesTo(topic)](std::uint64_t number) {
      Message message = reminder(number);
      message.deliver_at = std::chrono::system_clock::now() + least +
                           std::chrono::milliseconds(number * 7919 % 1000);
      return message;
    };
  };
  const Load later{.action = Action::kSend,
                   .message = due_in("later", std::chrono::days(30)),
                   .in_flight = 1024,
                   .count = waiting};
  ESCROW_RETURN_IF_ERROR(Apply(later, producer).status());
  stage.Note("waiting", waiting);
  stage.NoteMegabytes("rss_mb", stage.broker().ResidentBytes());

  const Load soon{
      .action = Action::kSend, .message = due_in("soon", {}), .duration = stage.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome beside, Apply(soon, producer));
  stage.NoteSpeed("send", beside);
  ESCROW_RETURN_IF_ERROR(
      AwaitCount("released", [&] { return stage.probe().CountMessages("soon"); }, beside.done));
  ESCROW_RETURN_IF_ERROR(stage.CrashAndRestart());
  return ExpectCount("released early", stage.probe().CountMessages("later"), 0);
}

}  // namespace escrow::bench
