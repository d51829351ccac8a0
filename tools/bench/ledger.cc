#include "tools/bench/ledger.h"

#include <charconv>
#include <utility>

namespace escrow::bench {

void Ledger::Prepared(std::string_view id) {
  const std::lock_guard lock(mutex_);
  Find(id, /*extend=*/true);
}

void Ledger::Committed(std::string_view id) {
  const std::lock_guard lock(mutex_);
  Line* line = Find(id, /*extend=*/false);
  if (line == nullptr || std::exchange(line->committed, true)) return;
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
  if (std::exchange(line->delivered, true)) {
    ++balance_.duplicates;
  } else if (line->committed) {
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
  std::vector<Line>& lines = producer->second;
  if (extend && sequence >= lines.size()) lines.resize(sequence + 1);
  return sequence < lines.size() ? &lines[sequence] : nullptr;
}

}  // namespace escrow::bench
