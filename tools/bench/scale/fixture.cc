#include "tools/bench/scale/fixture.h"

#include <thread>

#include "absl/strings/str_cat.h"

namespace escrow::bench {
namespace {

constexpr std::chrono::minutes kPatience(2);
const ConnectionOptions kPatientConnection{.connect_timeout = kPatience,
                                           .request_timeout = kPatience};

}  // namespace

absl::Status Fixture::Start(std::vector<std::string> flags) {
  flags.insert(flags.end(), options_.broker_flags.begin(), options_.broker_flags.end());
  broker_.emplace(options_.directory, std::move(flags));
  return probe_.emplace(broker_->address()).GetTotals().status();
}

absl::Status Fixture::CrashAndRestart() {
  broker_->Crash();
  const Clock::time_point start = Clock::now();
  broker_->Start();
  ESCROW_RETURN_IF_ERROR(probe_.emplace(broker_->address()).GetTotals().status());
  Note("restart_seconds", SecondsSince(start));
  return absl::OkStatus();
}

absl::StatusOr<Producer> Fixture::NewProducer(CheckCallback on_check) const {
  return Producer::Connect({.brokers = {broker_->address()},
                            .group = "bench",
                            .on_check = std::move(on_check),
                            .max_buffered_bytes = std::numeric_limits<std::size_t>::max(),
                            .connection = kPatientConnection});
}

absl::StatusOr<std::vector<Producer>> Fixture::NewProducers(std::size_t count) const {
  std::vector<Producer> producers;
  while (producers.size() < count) {
    ESCROW_ASSIGN_OR_RETURN(Producer producer, NewProducer());
    producers.push_back(std::move(producer));
  }
  return producers;
}

absl::StatusOr<Consumer> Fixture::NewConsumer(const std::string& group) const {
  return Consumer::Connect(
      {.brokers = {broker_->address()}, .group = group, .connection = kPatientConnection});
}

std::function<Message(std::uint64_t)> Fixture::MessagesTo(const std::string& topic,
                                                          std::optional<std::size_t> size) const {
  return [message = Message{.topic = topic, .body = RandomBody(size.value_or(options_.size))}](
             std::uint64_t /*number*/) { return message; };
}

void Fixture::Note(const std::string& figure, decltype(Report::Figure::value) value) {
  report_.figures.push_back({absl::StrCat(scenario_, ".", figure), value});
}

void Fixture::NoteMegabytes(const std::string& figure, std::uint64_t bytes) {
  Note(figure, static_cast<double>(bytes) / 1e6);
}

void Fixture::NotePeakMemory(const std::string& figure) {
  NoteMegabytes(figure, broker_->PeakResidentBytes());
}

void Fixture::NoteSpeed(const std::string& prefix, const Outcome& outcome) {
  Note(prefix + "_per_second", outcome.per_second());
  Note(prefix + "_p99_ms", outcome.LatencyMs(0.99));
  Note(prefix + "_max_ms", outcome.LatencyMs(1));
}

absl::Status ExpectCount(const std::string& what, const absl::StatusOr<std::uint64_t>& found,
                         std::uint64_t expected) {
  if (!found.ok() || *found == expected) return found.status();
  return absl::DataLossError(absl::StrCat("expected ", expected, " ", what, ", found ", *found));
}

absl::Status AwaitCount(const std::string& what,
                        absl::FunctionRef<absl::StatusOr<std::uint64_t>()> count,
                        std::uint64_t expected) {
  Clock::time_point changed_at = Clock::now();
  for (std::uint64_t before = 0; !WasInterrupted();) {
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t found, count());
    if (std::exchange(before, found) != found) changed_at = Clock::now();
    if (found == expected || Clock::now() - changed_at > kPatience) {
      return ExpectCount(what, found, expected);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return absl::CancelledError("interrupted");
}

absl::StatusOr<Subscription> CountDeliveries(Consumer& consumer, const std::string& topic,
                                             std::atomic<std::uint64_t>& delivered) {
  return consumer.Subscribe(topic, {.max_prefetch = 4096}, [&delivered](const Delivery&) {
    ++delivered;
    return Ack();
  });
}

}  // namespace escrow::bench
