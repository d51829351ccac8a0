#include "common/utf8.h"

#include <utf8.h>

namespace escrow {

bool IsUtf8(std::string_view bytes) { return utf8::is_valid(bytes); }

std::string TruncateUtf8(std::string_view bytes, std::size_t max_bytes) {
  const std::string head = utf8::replace_invalid(bytes, U'?').substr(0, max_bytes);
  return head.substr(0, utf8::find_invalid(head));
}

}  // namespace escrow
