#include "storage/coding.h"

#include <isa-l/crc.h>

namespace escrow::storage {

std::uint32_t Crc32c(std::uint32_t seed, absl::string_view data) {
  // ISA-L only reads the buffer, and leaves the standard's two inversions to its caller.
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data.data()));
  return ~crc32_iscsi(bytes, static_cast<int>(data.size()), ~seed);
}

std::uint32_t Crc32cSeed(std::uint32_t crc, absl::string_view data) {
  constexpr std::uint32_t kPolynomial = 0x82F63B78;
  std::uint32_t state = ~crc;
  for (; !data.empty(); data.remove_suffix(1)) {
    for (int bit = 0; bit < 8; ++bit) {
      state = (state >> 31) != 0 ? (state ^ kPolynomial) << 1 | 1 : state << 1;
    }
    state ^= static_cast<std::uint8_t>(data.back());
  }
  return ~state;
}

}  // namespace escrow::storage
