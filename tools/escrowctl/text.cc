#include "tools/escrowctl/text.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"

namespace escrow::ctl {
namespace {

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

std::string SpelledOut(const Utf8Character& character) {
  if (character.bytes == "\n") return "\\n";
  if (character.bytes == "\r") return "\\r";
  if (character.bytes == "\t") return "\\t";
  if (character.bytes.size() > 1) {
    return absl::StrCat("\\u", absl::Hex(*character.code, absl::kZeroPad4));
  }
  return absl::StrCat("\\x", absl::Hex(character.bytes.front(), absl::kZeroPad2));
}

}  // namespace

std::string Printable(std::string_view bytes) {
  std::string line;
  line.reserve(bytes.size());
  while (!bytes.empty()) {
    const Utf8Character character = TakeCharacter(bytes);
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
