#include "storage/coding.h"

#include <isa-l/crc.h>

namespace escrow::storage {

std::uint32_t Crc32c(std::uint32_t seed, absl::string_view data) {
  // ISA-L only reads the buffer, and leaves the standard's two inversions to its caller.
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data.data()));
  return ~crc32_iscsi(bytes, static_cast<int>(data.size()), ~seed);
}

}  // namespace escrow::storage
