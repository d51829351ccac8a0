#include "tools/bench/txn/ledger.h"

#include <charconv>
#include <chrono>

namespace escrow::bench {
namespace {

using Ticks = std::chrono::duration<std::int64_t, std::ratio<1, 100'000>>;
constexpr std::uint32_t kTickMask = (1U << 30U) - 1;

// Goes round.
std::uint32_t TicksNow() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<std::uint32_t>(std::chrono::duration_cast<Ticks>(now).count());
}

}  // namespace

void Ledger::Prepared(std::string_view id) {
  const std::lock_guard lock(mutex_);
  if (Line* line = Find(id, /*extend=*/true)) line->prepared_at = TicksNow() & kTickMask;
}

void Ledger::Committed(std::string_view id) {
  const std::lock_guard lock(mutex_);
  Line* line = Find(id, /*extend=*/false);
  if (line == nullptr || line->committed) return;
  line->committed = true;
  if (line->delivered) {
    --balance_.uncommitted;
    ++balance_.delivered;
  } else {
    ++balance_.missing;
  }
}

void Ledger::Delivered(std::string_view id) {
  const std::lock_guard lock(mutex_);
  Line* line = Find(id, /*extend=*/false);
  if (line == nullptr) return;
  if (line->delivered) {
    ++balance_.duplicates;
    return;
  }
  line->delivered = true;
  delivery_latencies_.Record(Ticks((TicksNow() - line->prepared_at) & kTickMask));
  if (line->committed) {
    --balance_.missing;
    ++balance_.delivered;
  } else {
    ++balance_.uncommitted;
  }
}

Ledger::Balance Ledger::balance() const {
  const std::lock_guard lock(mutex_);
  return balance_;
}

Histogram Ledger::delivery_latencies() const {
  const std::lock_guard lock(mutex_);
  return delivery_latencies_;
}

Ledger::Line* Ledger::Find(std::string_view id, bool extend) {
  const std::size_t dash = id.find('-');
  std::size_t sequence = 0;
  if (dash == std::string_view::npos ||
      std::from_chars(id.begin() + dash + 1, id.end(), sequence).ec != std::errc()) {
    return nullptr;
  }
  auto producer = lines_.find(id.substr(0, dash));
  if (producer == lines_.end()) {
    if (!extend) return nullptr;
    producer = lines_.try_emplace(std::string(id.substr(0, dash))).first;
  }
  std::deque<Line>& lines = producer->second;
  while (extend && sequence >= lines.size()) lines.emplace_back();
  return sequence < lines.size() ? &lines[sequence] : nullptr;
}

}  // namespace escrow::bench
