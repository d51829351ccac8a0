#include "tools/bench/measure/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace escrow::bench {
namespace {

// Each power of two is split into 128 buckets.
constexpr std::uint64_t kSplitBits = 7;
constexpr std::uint64_t kSplit = std::uint64_t{1} << kSplitBits;

std::uint64_t BucketOf(std::uint64_t value) {
  const std::uint64_t width = std::bit_width(value);
  const std::uint64_t shift = std::max(width, kSplitBits + 1) - (kSplitBits + 1);
  return shift * kSplit + (value >> shift);
}

std::uint64_t TopOf(std::uint64_t bucket) {
  const std::uint64_t shift = std::max<std::uint64_t>(bucket / kSplit, 1) - 1;
  return ((bucket - shift * kSplit + 1) << shift) - 1;
}

}  // namespace

Histogram::Histogram() : buckets_(BucketOf(std::chrono::nanoseconds::max().count()) + 1) {}

void Histogram::Record(std::chrono::nanoseconds latency) {
  const std::uint64_t value = std::max<std::int64_t>(latency.count(), 0);
  ++buckets_[BucketOf(value)];
  ++samples_;
  longest_ = std::max(longest_, value);
}

void Histogram::Merge(const Histogram& other) {
  for (std::size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  samples_ += other.samples_;
  longest_ = std::max(longest_, other.longest_);
}

std::chrono::nanoseconds Histogram::Percentile(double fraction) const {
  const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(samples_)));
  std::uint64_t seen = 0;
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    seen += buckets_[bucket];
    if (seen >= rank) return std::chrono::nanoseconds(std::min(TopOf(bucket), longest_));
  }
  return std::chrono::nanoseconds(longest_);
}

}  // namespace escrow::bench
