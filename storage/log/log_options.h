// The commit log's settings.
#pragma once

#include <cstdint>
#include <string>

namespace escrow::storage {

struct LogOptions {
  std::string directory;
  // A segment is closed once it has reached this size; its last batch may run over.
  std::uint64_t segment_size = 64 << 20;
  // For salts and the log's id. It must differ at every start.
  std::uint64_t seed = 0;
};

}  // namespace escrow::storage
