#include "producer-sdk/src/guard/outbox_drainer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "producer-sdk/src/guard/outbox_round.h"

namespace escrow::sdk {
namespace {

// Another instance may have written to the outbox, and died.
constexpr std::chrono::seconds kPollPeriod(1);
// A backlog that cannot be sent takes at most a fifth of a connection's time.
constexpr int kRestFactor = 4;
constexpr Clock::duration kLongestRest = std::chrono::seconds(30);

}  // namespace

OutboxDrainer::OutboxDrainer(ProducerCore& producer, GuardTable& table, Outbox& outbox)
    : producer_(producer),
      table_(table),
      outbox_(outbox),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

void OutboxDrainer::Wake() {
  const std::lock_guard lock(mutex_);
  is_woken_ = true;
  woken_.notify_one();
}

void OutboxDrainer::Serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const std::optional<Clock::duration> rest = Drain(stop);
    if (!rest) continue;
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, stop, std::min(*rest, kLongestRest), [] { return false; });
    woken_.wait_for(lock, stop, kPollPeriod, [this] { return is_woken_; });
    is_woken_ = false;
  }
  producer_.session().Drop(ping_id_);
}

std::optional<Clock::duration> OutboxDrainer::Drain(const std::stop_token& stop) {
  // Each look leaves an error in the database's log.
  if (!table_.has_outbox() && !table_.FindOutbox().ok()) {
    return std::exchange(next_look_for_table_, std::min(2 * next_look_for_table_, kLongestRest));
  }
  Clock::time_point start = Clock::now();
  const absl::StatusOr<OutboxTable::Count> count = outbox_.Count();
  count.ok() ? ReportAge(count->backlog) : Report(count.status());
  Clock::duration work = Clock::now() - start;
  const bool has_backlog = count.ok() && count->backlog.messages > 0;
  if (!has_backlog && !outbox_.is_away()) {
    producer_.session().Drop(ping_id_);
    ping_ = {};
    return kRestFactor * work;
  }
  const std::optional<std::uint64_t> op_offset = Ping(stop);
  if (has_backlog && op_offset) {
    start = Clock::now();
    OutboxRound round(producer_, table_, outbox_, *op_offset, stop);
    const absl::Status trouble = round.Run(count->last_seq);
    Report(trouble);
    if (round.has_sent()) return std::nullopt;
    // The time went on waiting for the broker.
    if (!IsBrokerAway(trouble)) work += Clock::now() - start;
  }
  return kRestFactor * work;
}

std::optional<std::uint64_t> OutboxDrainer::Ping(const std::stop_token& stop) {
  const Clock::time_point now = Clock::now();
  if (!ping_.valid()) {
    ping_ = producer_.Ping(ping_id_);
    ping_due_ = now + outbox_.prepare_timeout();
  }
  const bool has_answer = AwaitReply(ping_, now + kPollPeriod, stop);
  const bool is_late = Clock::now() > ping_due_;
  if (!has_answer) {
    if (is_late) outbox_.set_away(true);
    return std::nullopt;
  }
  const absl::StatusOr<std::uint64_t> op_offset = ping_.get();
  // After a late answer, the next ping shows whether the broker is slow or has just come back.
  if (is_late && op_offset.ok()) Wake();
  if (!is_late) outbox_.set_away(IsBrokerAway(op_offset.status()));
  if (op_offset.ok()) return *op_offset;
  Report(op_offset.status());
  return std::nullopt;
}

// A mistyped address looks like an outage, and a group that has been retired sends nothing.
void OutboxDrainer::ReportAge(const OutboxBacklog& backlog) {
  if (!backlog.oldest) {
    has_reported_age_ = false;
    reported_.clear();
  } else if (std::chrono::system_clock::now() - *backlog.oldest > std::chrono::minutes(1) &&
             !std::exchange(has_reported_age_, true)) {
    outbox_.Warn(
        absl::StrCat("messages have waited in ", table_.outbox().name(), " for over a minute; ",
                     outbox_.is_away() ? "check that the broker runs at the producer's address"
                                       : "see its columns `refusal` and `producer_group`"));
  }
}

// A short outage of the broker is what the outbox is for, and no news. A busy SQLite file is none
// either.
void OutboxDrainer::Report(const absl::Status& trouble) {
  if (IsBrokerAway(trouble) || KindOf(trouble) == ErrorKind::kClosed || absl::IsAborted(trouble))
    return;
  const std::string cause(trouble.message());
  if (std::exchange(reported_, cause) == cause || trouble.ok()) return;
  outbox_.Warn(
      absl::StrCat("the guard cannot send what waits in ", table_.outbox().name(), ": ", cause));
}

}  // namespace escrow::sdk
