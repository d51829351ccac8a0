// Scenarios with many undecided transactions, or many messages that wait for their time.
#include "tools/bench/scale/scenarios.h"

namespace escrow::bench {
namespace {

absl::StatusOr<std::uint64_t> CountUndecided(Fixture& fixture) {
  ESCROW_ASSIGN_OR_RETURN(const Probe::Totals totals, fixture.probe().GetTotals());
  return totals.undecided;
}

absl::Status TimeListing(Fixture& fixture, const std::string& figure, const Probe::Listing& listing,
                         std::uint64_t expected) {
  const Clock::time_point start = Clock::now();
  ESCROW_RETURN_IF_ERROR(ExpectCount("listed", fixture.probe().CountListed(listing), expected));
  fixture.Note(figure, 1000 * SecondsSince(start));
  return absl::OkStatus();
}

}  // namespace

absl::Status Pending(Fixture& fixture) {
  const std::uint64_t halves = fixture.options().pending;
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_ASSIGN_OR_RETURN(Producer producer, fixture.NewProducer());
  const Load abandon{.action = Action::kPrepareAndAbandon,
                     .message = fixture.MessagesTo("common"),
                     .in_flight = 1024,
                     .count = halves - 1};
  ESCROW_RETURN_IF_ERROR(Apply(abandon, producer).status());
  // The filter has to pass all the others to find this one.
  ESCROW_RETURN_IF_ERROR(producer.Prepare({.topic = "rare"}).status());
  fixture.Note("halves", halves);
  fixture.NoteMegabytes("rss_mb", fixture.broker().ResidentBytes());

  const Load commit{.message = fixture.MessagesTo("busy"), .duration = fixture.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome beside, Apply(commit, producer));
  ESCROW_RETURN_IF_ERROR(
      ExpectCount("messages", fixture.probe().CountMessages("busy"), beside.done));
  fixture.NoteSpeed("txn", beside);
  ESCROW_RETURN_IF_ERROR(TimeListing(fixture, "first_page_ms", {.first_page_only = true},
                                     std::min<std::uint64_t>(halves, 1000)));
  ESCROW_RETURN_IF_ERROR(TimeListing(fixture, "filtered_list_ms", {.topic = "rare"}, 1));
  fixture.NotePeakMemory();

  ESCROW_RETURN_IF_ERROR(fixture.CrashAndRestart());
  fixture.NotePeakMemory("restart_peak_rss_mb");
  return ExpectCount("undecided", CountUndecided(fixture), halves);
}

absl::Status Parked(Fixture& fixture) {
  const std::uint64_t halves = fixture.options().parked;
  // These only hasten the parking. The probes that end it keep their default pace.
  ESCROW_RETURN_IF_ERROR(fixture.Start({"--check-after=100ms", "--max-checks=1"}));
  std::atomic<bool> database_is_up = false;
  std::atomic<std::uint64_t> checks = 0;
  const auto on_check = [&](const Check& check) {
    ++checks;
    if (!database_is_up) return Unknown("the database is down");
    return check.messages.front().tag == "paid" ? Commit() : Rollback();
  };
  ESCROW_ASSIGN_OR_RETURN(Producer producer, fixture.NewProducer(on_check));
  const auto every_other_paid = [order = fixture.MessagesTo("orders")](std::uint64_t number) {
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
    return fixture.probe().CountListed({.without_parked = true, .first_page_only = true});
  };
  ESCROW_RETURN_IF_ERROR(AwaitCount("left to park", count_unparked, 0));
  ESCROW_RETURN_IF_ERROR(ExpectCount("parked", CountUndecided(fixture), halves));
  fixture.Note("halves", halves);

  database_is_up = true;
  const Clock::time_point start = Clock::now();
  ESCROW_RETURN_IF_ERROR(AwaitCount("undecided", [&] { return CountUndecided(fixture); }, 0));
  fixture.Note("settle_seconds", SecondsSince(start));
  fixture.NotePeakMemory();
  return ExpectCount("messages", fixture.probe().CountMessages("orders"), (halves + 1) / 2);
}

absl::Status Delayed(Fixture& fixture) {
  const std::uint64_t waiting = fixture.options().pending;
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_ASSIGN_OR_RETURN(Producer producer, fixture.NewProducer());
  const auto due_in = [&](const std::string& topic, std::chrono::milliseconds least) {
    return [least, reminder = fixture.MessagesTo(topic)](std::uint64_t number) {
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
  fixture.Note("waiting", waiting);
  fixture.NoteMegabytes("rss_mb", fixture.broker().ResidentBytes());

  const Load soon{.action = Action::kSend,
                  .message = due_in("soon", {}),
                  .duration = fixture.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome beside, Apply(soon, producer));
  fixture.NoteSpeed("send", beside);
  ESCROW_RETURN_IF_ERROR(
      AwaitCount("released", [&] { return fixture.probe().CountMessages("soon"); }, beside.done));
  ESCROW_RETURN_IF_ERROR(fixture.CrashAndRestart());
  return ExpectCount("released early", fixture.probe().CountMessages("later"), 0);
}

}  // namespace escrow::bench
