// Whether a consumer keeps up. Its lag is the count of messages committed and not yet delivered.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <future>
#include <span>
#include <vector>

#include "tools/bench/txn/ledger.h"

namespace escrow::bench {

struct Lag {
  // `samples` are evenly spaced over a run, and not empty. Up to `batch` messages are
  // committed at one moment.
  static Lag Of(std::span<const Ledger::Balance> samples, std::uint64_t batch = 0);

  // The median in each quarter of the run.
  std::array<std::uint64_t, 4> by_quarter{};
  std::uint64_t at_end = 0;
  // From the second quarter to the fourth, by over a batch, 100 messages and 1% of half the run's
  // commits.
  bool growing = false;
};

// Samples the ledger from its making until `Stop`, which must be called.
class LagWatch {
 public:
  LagWatch(const Ledger& ledger, std::chrono::milliseconds expected_duration);

  Lag Stop(std::uint64_t batch);

 private:
  std::promise<void> stop_;
  std::future<std::vector<Ledger::Balance>> samples_;
};

}  // namespace escrow::bench
