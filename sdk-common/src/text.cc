#include "sdk-common/src/text.h"

namespace escrow::sdk {

std::string ToUtf8(std::string_view text, std::size_t max_bytes) {
  std::string valid;
  while (!text.empty()) {
    const Utf8Character character = TakeCharacter(text);
    const std::string_view bytes = character.code ? character.bytes : "?";
    if (valid.size() + bytes.size() > max_bytes) break;
    valid += bytes;
  }
  return valid;
}

}  // namespace escrow::sdk
