// Check-back: how the broker learns the outcome of a transaction whose producer went silent.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "escrow/message.h"

namespace escrow {

// What became of the local work. Make one with `Commit()`, `Rollback()` or `Unknown()`.
struct Verdict {
  enum class Kind : std::uint8_t { kUnknown, kCommit, kRollback };

  Kind kind = Kind::kUnknown;
  // Why it is unknown.
  std::string detail;
};

// The work has happened: release the messages.
inline Verdict Commit() { return {.kind = Verdict::Kind::kCommit}; }

// The work has not happened and never will: discard the messages.
inline Verdict Rollback() { return {.kind = Verdict::Kind::kRollback}; }

// Ask again later. Operators see the first 256 bytes of a check's `why`.
inline Verdict Unknown(std::string why = {}) { return {.detail = std::move(why)}; }

// The broker's question about an undecided transaction of this producer group.
struct Check {
  // The transaction id.
  std::string id;
  // Counts the transaction's checks from 1.
  std::uint32_t attempt = 0;
  std::chrono::system_clock::time_point prepared_at;
  // The transaction's first messages: at least one, and no more than fit in 1 MiB.
  std::vector<StoredMessage> messages;
  // The database whose guard must answer. Always empty for `on_check`.
  std::string database_id;
};

// Runs on the producer's check threads, for several transactions at once, and may block. An
// exception counts as `Unknown` with its text.
using CheckCallback = std::function<Verdict(const Check&)>;

}  // namespace escrow
