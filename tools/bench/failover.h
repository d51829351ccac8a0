// How soon a dead producer's guarded transactions are settled by a colleague.
#pragma once

#include <cstdint>
#include <string>

#include "tools/bench/measure/report.h"

namespace escrow::bench {

struct FailoverOptions {
  // A URL for `OpenDatabase`. Empty: SQLite, in the broker's temporary directory.
  std::string database;
  // Committed in the database and pending at the broker, when the producer is killed.
  std::uint32_t transactions = 16;
  std::uint32_t rounds = 20;
  // Set in the process that is to be killed: the broker's address.
  std::string victim_of;
};

Report RunFailover(const FailoverOptions& options);

}  // namespace escrow::bench
