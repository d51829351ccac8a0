#include "broker/runtime/index/retry_filter.h"

#include <xxhash.h>

#include <algorithm>

namespace escrow::runtime {
namespace {

// That is 16 bits for each.
constexpr std::size_t kKeysPerBlock = 32;

}  // namespace

RetryFilter::RetryFilter(core::Millis window, bool has_past, Limits limits)
    : window_(window),
      limits_(limits),
      blocks_per_generation_((limits.keys_per_generation + kKeysPerBlock - 1) / kKeysPerBlock) {
  if (has_past) forgotten_until_ = core::Millis(0);
}

void RetryFilter::Add(absl::string_view key, core::Millis now) {
  while (!generations_.empty() && now - generations_.front().newest > window_) DropOldest();
  if (generations_.empty() || generations_.back().keys == limits_.keys_per_generation) {
    if (generations_.size() == limits_.generations) DropOldest();
    generations_.push_back({.blocks = std::vector<Block>(blocks_per_generation_)});
  }
  Generation& generation = generations_.back();
  const Probe probe = ProbeFor(key);
  Block& block = generation.blocks[probe.block];
  for (std::size_t i = 0; i < block.words.size(); ++i) block.words[i] |= probe.bits.words[i];
  ++generation.keys;
  generation.newest = std::max(generation.newest, now);
}

bool RetryFilter::MayContain(absl::string_view key, core::Millis window, core::Millis now) const {
  if (forgotten_until_ && now - *forgotten_until_ <= window) return true;
  const Probe probe = ProbeFor(key);
  return std::ranges::any_of(generations_, [&](const Generation& generation) {
    const Block& block = generation.blocks[probe.block];
    std::uint64_t missing = 0;
    for (std::size_t i = 0; i < block.words.size(); ++i) {
      missing |= probe.bits.words[i] & ~block.words[i];
    }
    return missing == 0;
  });
}

RetryFilter::Probe RetryFilter::ProbeFor(absl::string_view key) const {
  XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  Probe probe{.block = hash.low64 % blocks_per_generation_};
  for (std::uint64_t& word : probe.bits.words) {
    word = std::uint64_t{1} << (hash.high64 % 64);
    hash.high64 /= 64;
  }
  return probe;
}

void RetryFilter::DropOldest() {
  const core::Millis newest = generations_.front().newest;
  forgotten_until_ = std::max(forgotten_until_.value_or(newest), newest);
  generations_.pop_front();
}

}  // namespace escrow::runtime
