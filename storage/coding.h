// Integers and checksums as they are stored.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/strings/string_view.h"
#include "common/varint.h"

namespace escrow::storage {

static_assert(std::endian::native == std::endian::little, "stored integers are little-endian");

template <std::integral Integer>
Integer Load(const char* from) {
  Integer value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <std::integral Integer>
void Store(char* to, Integer value) {
  std::memcpy(to, &value, sizeof value);
}

// Big-endian, so that keys sort as their numbers do.
inline void AppendSortable(std::string& key, std::uint64_t value) {
  key.resize(key.size() + sizeof value);
  Store<std::uint64_t>(&key[key.size() - sizeof value], __builtin_bswap64(value));
}

inline std::uint64_t LoadSortable(const char* from) {
  return __builtin_bswap64(Load<std::uint64_t>(from));
}

// Stores `value` as its zigzag distance from `previous`, which then becomes `value`.
inline void AppendDelta(std::string& out, std::uint64_t value, std::uint64_t& previous) {
  const std::uint64_t distance = value - previous;
  AppendVarint(out, (distance << 1) ^ (0 - (distance >> 63)));
  previous = value;
}

inline std::uint64_t TakeDelta(absl::string_view& in, std::uint64_t& previous) {
  const std::uint64_t zigzag = TakeVarint(in);
  return previous += (zigzag >> 1) ^ (0 - (zigzag & 1));
}

// CRC32C of `data`, continuing from `seed` (0 to begin).
std::uint32_t Crc32c(std::uint32_t seed, absl::string_view data);
// The one seed for which Crc32c() of `data` is `crc`.
std::uint32_t Crc32cSeed(std::uint32_t crc, absl::string_view data);

}  // namespace escrow::storage
