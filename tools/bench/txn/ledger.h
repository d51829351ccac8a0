// Compares what was committed with what was delivered.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "tools/bench/measure/histogram.h"

namespace escrow::bench {

// Thread-safe, at four bytes a transaction. A delivery may be entered before its commit.
class Ledger {
 public:
  struct Balance {
    // Committed and delivered, however often.
    std::uint64_t delivered = 0;
    // Committed and not delivered.
    std::uint64_t missing = 0;
    // Deliveries after a message's first.
    std::uint64_t duplicates = 0;
    // Delivered and not committed.
    std::uint64_t uncommitted = 0;

    bool exact() const { return missing == 0 && duplicates == 0 && uncommitted == 0; }
  };

  // Deliveries count only if their transaction was prepared here, so others may share the topic.
  // Call it just before the commit.
  void Prepared(std::string_view id);
  void Committed(std::string_view id);
  void Delivered(std::string_view id);

  Balance balance() const;
  // From `Prepared` to the first `Delivered`, in steps of 10 microseconds, up to about three hours.
  Histogram delivery_latencies() const;

 private:
  struct Line {
    std::uint32_t prepared_at : 30 = 0;
    bool committed : 1 = false;
    bool delivered : 1 = false;
  };

  // Null if the id's producer has not got this far, unless `extend` is set.
  Line* Find(std::string_view id, bool extend);

  mutable std::mutex mutex_;
  // By producer id, then sequence number. A vector would stall the load each time it grew.
  std::map<std::string, std::deque<Line>, std::less<>> lines_;
  Balance balance_;
  Histogram delivery_latencies_;
};

}  // namespace escrow::bench
