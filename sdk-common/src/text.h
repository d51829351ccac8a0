// UTF-8. Protobuf rejects a whole frame for one string field that is not, so text is checked first.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/utf8.h"

namespace escrow::sdk {

// Replaces each invalid byte with '?', and cuts between characters to at most `max_bytes`.
std::string ToUtf8(std::string_view text, std::size_t max_bytes);

}  // namespace escrow::sdk
