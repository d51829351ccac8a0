// Reading UTF-8 a character at a time.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace escrow {

struct Utf8Character {
  // Empty for a byte that is not UTF-8.
  std::optional<std::uint32_t> code;
  std::string_view bytes;
};

// `text` may not be empty, here or below.
inline Utf8Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text.front());
  if (lead < 0x80) return {.code = lead, .bytes = text.substr(0, 1)};
  const Utf8Character stray = {.bytes = text.substr(0, 1)};
  const std::size_t size = std::countl_one(lead);
  if (size == 1 || size > 4 || size > text.size()) return stray;

  std::uint32_t code = lead & (0x7F >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if ((byte & 0xC0) != 0x80) return stray;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<std::uint32_t, 5> kLeastForSize = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastForSize[size] || code > 0x10FFFF || surrogate) return stray;
  return {.code = code, .bytes = text.substr(0, size)};
}

inline Utf8Character TakeCharacter(std::string_view& text) {
  const Utf8Character character = FirstCharacter(text);
  text.remove_prefix(character.bytes.size());
  return character;
}

inline bool IsUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    // Every send's labels come through here, and are mostly ASCII.
    if (static_cast<std::uint8_t>(bytes.front()) < 0x80) {
      bytes.remove_prefix(1);
    } else if (!TakeCharacter(bytes).code) {
      return false;
    }
  }
  return true;
}

}  // namespace escrow
