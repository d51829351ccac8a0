// The commit log's settings.
#pragma once

#include <cstdint>
#include <string>

namespace escrow::storage {

// What opening a log does about damage to a part of its last segment that was durable.
enum class AtDamage : std::uint8_t {
  kRefuse,
  // Leaves it to be mended, if a whole batch follows or its header tells how long it is.
  kPassOver,
  // As well, sets aside what it cannot pass over, though that may have been confirmed.
  kCutOffTail,
};

struct LogOptions {
  std::string directory;
  // A segment is closed once it has reached this size; its last batch may run over.
  std::uint64_t segment_size = 64 << 20;
  // For salts and the log's id. It must differ at every start.
  std::uint64_t seed = 0;
  // Other nodes have copies. So damage is reported to be mended, and a full disk is waited out.
  bool has_peers = false;
  AtDamage at_damage = AtDamage::kRefuse;
};

}  // namespace escrow::storage
