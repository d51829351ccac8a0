#include "tools/escrowctl/cli/text.h"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace escrow::ctl {
namespace {

struct Utf8Character {
  // Empty for a byte that is not UTF-8.
  std::optional<std::uint32_t> code;
  std::string_view bytes;
};

// `text` may not be empty.
Utf8Character TakeCharacter(std::string_view& text) {
  const std::string_view head = text.substr(0, 4);
  std::string_view::iterator end = head.begin();
  Utf8Character character = {.bytes = head.substr(0, 1)};
  if (utf8::find_invalid(head) > 0) {
    character.code = utf8::next(end, head.end());
    character.bytes = {head.begin(), end};
  }
  text.remove_prefix(character.bytes.size());
  return character;
}

bool IsControlOrBidi(std::uint32_t code) {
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

// Takes the printable ASCII off the front, which most of a large body is.
std::string_view TakePlain(std::string_view& text) {
  const char* end = text.data();
  for (const char* last = end + text.size(); end != last && *end >= ' ' && *end <= '~';) ++end;
  const std::string_view plain = text.substr(0, end - text.data());
  text.remove_prefix(plain.size());
  return plain;
}

std::string Escaped(const Utf8Character& character) {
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
  for (line += TakePlain(bytes); !bytes.empty(); line += TakePlain(bytes)) {
    const Utf8Character character = TakeCharacter(bytes);
    if (character.code && !IsControlOrBidi(*character.code)) {
      line += character.bytes;
    } else {
      line += Escaped(character);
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
