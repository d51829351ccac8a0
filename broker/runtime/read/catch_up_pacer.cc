#include "broker/runtime/read/catch_up_pacer.h"

#include <algorithm>
#include <utility>

namespace escrow::runtime {
namespace {

// A subscription may always read this many times as fast as all producers write.
constexpr std::uint64_t kGainOnProducers = 2;

}  // namespace

void CatchUpPacer::OnMessageWritten(std::size_t bytes, core::Deadline now) {
  written_bytes_ += bytes;
  busy_until_ =
      std::min(std::max(busy_until_, now) + options_.busy_per_message, now + options_.longest_wait);
}

void CatchUpPacer::Add(core::SubscriptionId subscription, std::size_t bytes, core::Deadline now,
                       Start start) {
  Reader& reader = readers_.try_emplace(subscription, Reader{.paid_at = now}).first->second;
  reader.waiting.push_back({bytes, now + options_.longest_wait, std::move(start)});
  StartDue(reader, now);
}

void CatchUpPacer::Step(core::Deadline now) {
  for (auto next = readers_.begin(); next != readers_.end();) {
    Reader& reader = next->second;
    StartDue(reader, now);
    next = reader.waiting.empty() && reader.paid_at <= now ? readers_.erase(next) : std::next(next);
  }
}

core::Deadline CatchUpPacer::NextDeadline() const {
  core::Deadline next = core::kNever;
  for (const auto& [subscription, reader] : readers_) {
    if (!reader.waiting.empty()) next = std::min(next, NextStart(reader));
  }
  return next;
}

core::Deadline CatchUpPacer::NextStart(const Reader& reader) const {
  return std::min({busy_until_, reader.paid_at, reader.waiting.front().start_by});
}

void CatchUpPacer::StartDue(Reader& reader, core::Deadline now) {
  while (!reader.waiting.empty() &&
         (NextStart(reader) <= now || written_bytes_ >= reader.paid_at_bytes)) {
    Read read = std::move(reader.waiting.front());
    reader.waiting.pop_front();
    reader.paid_at = now + core::Millis(read.bytes / options_.bytes_per_ms);
    reader.paid_at_bytes = written_bytes_ + (read.bytes / kGainOnProducers);
    read.start();
  }
}

}  // namespace escrow::runtime
