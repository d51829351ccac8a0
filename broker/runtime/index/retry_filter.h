// Proves from memory that a retry key is new, so that a send need not read the index.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "broker/core/base/time.h"

namespace escrow::runtime {

// A queue of Bloom filters over the keys that this run has written. It knows up to when keys may be
// missing from it, and proves nothing about a window that reaches back that far.
//
// Times are those of Timeline::Uptime().
class RetryFilter {
 public:
  // The defaults take 2 MiB for each generation, and wrongly suspect one key in 1,000 for each.
  struct Limits {
    std::size_t keys_per_generation = 1 << 20;
    std::size_t generations = 32;
  };

  // Keys are remembered for `window` at least, while they fit. `has_past` says that the log may
  // have keys from before this run.
  RetryFilter(core::Millis window, bool has_past, Limits limits);

  void Add(absl::string_view key, core::Millis now);
  // False only if the key has not been written within `window`.
  bool MayContain(absl::string_view key, core::Millis window, core::Millis now) const;

  std::size_t generations() const { return generations_.size(); }

 private:
  // One cache line. A key sets one bit in each word.
  struct alignas(64) Block {
    std::array<std::uint64_t, 8> words{};
  };

  struct Generation {
    std::vector<Block> blocks;
    std::size_t keys = 0;
    core::Millis newest = core::Millis::min();
  };

  struct Probe {
    std::size_t block = 0;
    Block bits;
  };

  Probe ProbeFor(absl::string_view key) const;
  void DropOldest();

  const core::Millis window_;
  const Limits limits_;
  const std::size_t blocks_per_generation_;
  // Oldest first.
  std::deque<Generation> generations_;
  // The latest time of a key that is in none of those.
  std::optional<core::Millis> forgotten_until_;
};

}  // namespace escrow::runtime
