#include "tools/escrowctl/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace escrow::ctl {
namespace {

struct Character {
  // Empty for a byte that is not UTF-8.
  std::optional<std::uint32_t> code;
  std::string_view bytes;
};

Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text.front());
  const Character stray = {.bytes = text.substr(0, 1)};
  const std::size_t size = std::countl_one(lead);
  if (size == 0) return {.code = lead, .bytes = stray.bytes};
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

Character TakeCharacter(std::string_view& text) {
  const Character character = FirstCharacter(text);
  text.remove_prefix(character.bytes.size());
  return character;
}

bool SteersTheDisplay(std::uint32_t code) {
  constexpr std::array<std::pair<std::uint32_t, std::uint32_t>, 6> kRanges = {{
      {0x0000, 0x001F},  // C0 controls
      {0x007F, 0x009F},  // DEL and C1 controls
      {0x061C, 0x061C},  // Arabic letter mark
      {0x200E, 0x200F},  // Direction marks
      {0x2028, 0x202E},  // Line and paragraph separators, embeddings and overrides
      {0x2066, 0x2069},  // Direction isolates
  }};
  return std::ranges::any_of(
      kRanges, [code](const auto& range) { return code >= range.first && code <= range.second; });
}

std::string SpelledOut(const Character& character) {
  if (character.bytes == "\n") return "\\n";
  if (character.bytes == "\r") return "\\r";
  if (character.bytes == "\t") return "\\t";
  if (character.bytes.size() > 1) {
    return absl::StrCat("\\u", absl::Hex(*character.code, absl::kZeroPad4));
  }
  return absl::StrCat("\\x", absl::Hex(character.bytes.front(), absl::kZeroPad2));
}

}  // namespace

bool IsUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    if (!TakeCharacter(bytes).code) return false;
  }
  return true;
}

std::string Printable(std::string_view bytes) {
  std::string line;
  line.reserve(bytes.size());
  while (!bytes.empty()) {
    const Character character = TakeCharacter(bytes);
    if (character.code && !SteersTheDisplay(*character.code)) {
      line += character.bytes;
    } else {
      line += SpelledOut(character);
    }
  }
  return line;
}

std::string Shortened(std::string_view bytes, std::size_t characters) {
  std::string_view rest = bytes;
  for (; characters > 0 && !rest.empty(); --characters) TakeCharacter(rest);
  std::string kept(bytes.substr(0, bytes.size() - rest.size()));
  return rest.empty() ? kept : kept + "...";
}

std::size_t CountCharacters(std::string_view bytes) {
  std::size_t count = 0;
  for (; !bytes.empty(); ++count) TakeCharacter(bytes);
  return count;
}

}  // namespace escrow::ctl
