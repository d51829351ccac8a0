// Scenarios with many topics, a long log, or a long run.
#include <algorithm>
#include <array>
#include <future>

#include "absl/strings/str_cat.h"
#include "tools/bench/scale/scenarios.h"

namespace escrow::bench {
namespace {

std::string TopicName(std::uint64_t number) { return absl::StrCat("topic-", number); }

// Acknowledges all that the topics from `first` on, in steps of `step`, hold. Gives the count.
absl::StatusOr<std::uint64_t> DrainTopics(Consumer& consumer, std::uint32_t first,
                                          std::uint32_t step, std::uint32_t topics) {
  std::uint64_t delivered = 0;
  for (std::uint32_t topic = first; topic < topics && !WasInterrupted();) {
    ESCROW_ASSIGN_OR_RETURN(const Pulled pulled,
                            consumer.Pull(TopicName(topic), {.max_messages = 4096, .wait = {}}));
    if (pulled.deliveries.empty()) {
      topic += step;
      continue;
    }
    std::vector<Receipt> receipts(pulled.deliveries.size());
    std::ranges::transform(pulled.deliveries, receipts.begin(), &Delivery::receipt);
    ESCROW_RETURN_IF_ERROR(consumer.Ack(receipts));
    delivered += receipts.size();
  }
  return delivered;
}

absl::StatusOr<std::uint64_t> DrainAllTopics(Consumer& consumer, std::uint32_t topics) {
  constexpr std::uint32_t kReaders = 16;
  std::array<std::future<absl::StatusOr<std::uint64_t>>, kReaders> readers;
  for (std::uint32_t i = 0; i < kReaders; ++i) {
    readers[i] =
        std::async(std::launch::async, DrainTopics, std::ref(consumer), i, kReaders, topics);
  }
  std::uint64_t delivered = 0;
  for (auto& reader : readers) {
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t share, reader.get());
    delivered += share;
  }
  return delivered;
}

absl::Status DrainBesideAProducer(Fixture& fixture, std::uint64_t messages) {
  ESCROW_ASSIGN_OR_RETURN(Producer producer, fixture.NewProducer());
  const Load alone{.message = fixture.MessagesTo("live"),
                   .in_flight = 16,
                   .duration = fixture.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome before, Apply(alone, producer));
  fixture.NoteSpeed("txn_before", before);

  std::atomic<std::uint64_t> delivered = 0;
  std::atomic<bool> drained = false;
  const Load beside{.message = alone.message, .in_flight = alone.in_flight, .is_over = [&] {
                      return drained.load();
                    }};
  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, fixture.NewConsumer("late"));
  ESCROW_ASSIGN_OR_RETURN(Subscription reading, CountDeliveries(consumer, "backlog", delivered));
  auto producing = std::async(std::launch::async, [&] { return Apply(beside, producer); });
  absl::Status status;
  for (const std::uint64_t quarter : {1, 2, 3, 4}) {
    const std::uint64_t mark = messages * quarter / 4;
    status.Update(AwaitCount("deliveries", [&] { return std::min(delivered.load(), mark); }, mark));
    if (!status.ok()) break;
    fixture.NotePeakMemory(absl::StrCat("peak_rss_mb_at_", 25 * quarter));
  }
  drained = true;
  ESCROW_RETURN_IF_ERROR(status);
  ESCROW_ASSIGN_OR_RETURN(const Outcome during, producing.get());
  fixture.Note("drain_seconds", during.seconds);
  fixture.NoteSpeed("txn_during", during);
  ESCROW_RETURN_IF_ERROR(reading.Close());
  return ExpectCount("deliveries", delivered.load(), messages);
}

// Applies the load while it watches the disk, and notes the figures of this part of a soak.
absl::StatusOr<Outcome> SoakOnce(Fixture& fixture, const Load& load, Producer& producer, int part) {
  auto producing = std::async(std::launch::async, [&] { return Apply(load, producer); });
  std::uint64_t disk = 0;
  do {
    disk = std::max(disk, fixture.broker().DiskBytes());
  } while (producing.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready);
  ESCROW_ASSIGN_OR_RETURN(Outcome outcome, producing.get());
  fixture.Note(absl::StrCat("txn_per_second_", part), outcome.per_second());
  fixture.NoteMegabytes(absl::StrCat("peak_disk_mb_", part), disk);
  fixture.NotePeakMemory(absl::StrCat("peak_rss_mb_", part));
  return outcome;
}

}  // namespace

absl::Status Topics(Fixture& fixture) {
  const std::uint32_t topics = fixture.options().topics;
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_ASSIGN_OR_RETURN(Producer producer, fixture.NewProducer());
  const auto in_turn = [topics, any = fixture.MessagesTo("")](std::uint64_t number) {
    Message message = any(number);
    message.topic = TopicName(number % topics);
    return message;
  };
  ESCROW_ASSIGN_OR_RETURN(const Outcome made,
                          Apply({.message = in_turn, .count = topics}, producer));
  ESCROW_ASSIGN_OR_RETURN(const Probe::Totals totals, fixture.probe().GetTotals());
  ESCROW_RETURN_IF_ERROR(ExpectCount("topics", totals.topics, topics));
  fixture.Note("topics", totals.topics);
  fixture.Note("create_seconds", made.seconds);

  const Load spread{.message = in_turn, .duration = fixture.options().duration};
  ESCROW_ASSIGN_OR_RETURN(const Outcome sent, Apply(spread, producer));
  fixture.NoteSpeed("txn", sent);
  fixture.NotePeakMemory();

  ESCROW_RETURN_IF_ERROR(fixture.CrashAndRestart());
  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, fixture.NewConsumer("reader"));
  const Clock::time_point start = Clock::now();
  ESCROW_RETURN_IF_ERROR(
      ExpectCount("deliveries", DrainAllTopics(consumer, topics), made.done + sent.done));
  fixture.Note("drain_seconds", SecondsSince(start));
  return absl::OkStatus();
}

absl::Status Backlog(Fixture& fixture) {
  const std::uint64_t messages = fixture.options().backlog / fixture.options().size;
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_RETURN_IF_ERROR(fixture.probe().CreateGroup("late", "backlog"));
  ESCROW_ASSIGN_OR_RETURN(Producer producer, fixture.NewProducer());
  const Load fill{.action = Action::kSend,
                  .message = fixture.MessagesTo("backlog"),
                  .in_flight = 4096,
                  .count = messages};
  ESCROW_ASSIGN_OR_RETURN(const Outcome filled, Apply(fill, producer));
  ESCROW_RETURN_IF_ERROR(ExpectCount("sends to fit on the disk", filled.done, messages));
  fixture.Note("messages", messages);
  fixture.NoteSpeed("fill", filled);
  fixture.NoteMegabytes("disk_mb", fixture.broker().DiskBytes());
  fixture.NotePeakMemory("fill_peak_rss_mb");
  ESCROW_RETURN_IF_ERROR(fixture.CrashAndRestart());
  return DrainBesideAProducer(fixture, messages);
}

absl::Status CatchUp(Fixture& fixture) {
  // What is in flight at both ends.
  constexpr std::uint64_t kCloseEnough = 10'000;
  const std::uint64_t most = fixture.options().backlog / fixture.options().size;
  ESCROW_RETURN_IF_ERROR(fixture.Start());
  ESCROW_RETURN_IF_ERROR(fixture.probe().CreateGroup("late", "orders"));
  ESCROW_ASSIGN_OR_RETURN(Producer producer, fixture.NewProducer());
  std::atomic<std::uint64_t> begun = 0;
  Load load{.message =
                [&begun, any = fixture.MessagesTo("orders")](std::uint64_t number) {
                  ++begun;
                  return any(number);
                },
            .count = (most / 10) + 1};
  ESCROW_ASSIGN_OR_RETURN(const Outcome before, Apply(load, producer));
  fixture.Note("behind", before.done);
  fixture.NoteSpeed("txn_before", before);

  std::atomic<std::uint64_t> delivered = 0;
  std::atomic<bool> caught_up = false;
  load.count = most + 1;
  load.is_over = [&] {
    if (begun <= delivered + kCloseEnough) caught_up = true;
    return caught_up.load();
  };
  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, fixture.NewConsumer("late"));
  ESCROW_ASSIGN_OR_RETURN(Subscription reading, CountDeliveries(consumer, "orders", delivered));
  ESCROW_ASSIGN_OR_RETURN(const Outcome during, Apply(load, producer));
  fixture.NoteSpeed("txn_during", during);
  fixture.NotePeakMemory();
  if (!caught_up) {
    return absl::DeadlineExceededError(absl::StrCat("the consumer is still ", begun - delivered,
                                                    " messages behind after ", during.done,
                                                    " more"));
  }
  fixture.Note("seconds", during.seconds);
  ESCROW_RETURN_IF_ERROR(
      AwaitCount("deliveries", [&] { return delivered.load(); }, before.done + during.done));
  return reading.Close();
}

absl::Status Soak(Fixture& fixture) {
  const ScaleOptions& options = fixture.options();
  ESCROW_RETURN_IF_ERROR(
      fixture.Start({absl::StrCat("--retention-size=", options.retention_size)}));
  ESCROW_ASSIGN_OR_RETURN(Producer producer, fixture.NewProducer());
  const Load load{.message = fixture.MessagesTo("orders"), .duration = 3 * options.duration};
  ESCROW_ASSIGN_OR_RETURN(Prepared abandoned, producer.Prepare(load.message(0)));
  std::atomic<std::uint64_t> delivered = 0;
  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, fixture.NewConsumer("billing"));
  ESCROW_ASSIGN_OR_RETURN(Subscription reading, CountDeliveries(consumer, "orders", delivered));

  std::uint64_t committed = 0;
  std::uint64_t refused = 0;
  for (const int part : {1, 2, 3, 4}) {
    ESCROW_ASSIGN_OR_RETURN(const Outcome outcome, SoakOnce(fixture, load, producer, part));
    committed += outcome.done;
    refused += outcome.refused;
  }
  ESCROW_RETURN_IF_ERROR(abandoned.Commit().status());
  fixture.Note("committed", ++committed);
  fixture.Note("refused", refused);
  ESCROW_RETURN_IF_ERROR(AwaitCount("deliveries", [&] { return delivered.load(); }, committed));
  return reading.Close();
}

}  // namespace escrow::bench
