// Numbers in as few bytes as they need, seven bits to the byte.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace escrow {

inline void AppendVarint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

// Takes a varint off the front of `in`; one that is cut short ends where `in` does.
inline std::uint64_t TakeVarint(absl::string_view& in) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(in.front());
    in.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

}  // namespace escrow
