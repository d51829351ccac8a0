// Latency percentiles in constant memory.
#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace escrow::bench {

class Histogram {
 public:
  Histogram();

  void Record(std::chrono::nanoseconds latency);
  void Merge(const Histogram& other);

  // The latency that `fraction` of the samples do not exceed, too high by under 1%. 0 without any.
  std::chrono::nanoseconds Percentile(double fraction) const;

 private:
  std::vector<std::uint64_t> buckets_;
  std::uint64_t samples_ = 0;
  std::uint64_t longest_ = 0;
};

}  // namespace escrow::bench
