// UTF-8. Protobuf rejects a whole frame for one string field that is not, so text is checked first.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace escrow {

bool IsUtf8(std::string_view bytes);

// Replaces what is not UTF-8 with '?', and cuts between characters to at most `max_bytes`.
std::string TruncateUtf8(std::string_view bytes, std::size_t max_bytes);

}  // namespace escrow
