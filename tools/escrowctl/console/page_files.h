#pragma once

#include <map>
#include <string_view>

namespace escrow::ctl {

// The text of each file in page/, by its path there. Embed.cmake writes the definition.
const std::map<std::string_view, std::string_view>& PageFiles();

}  // namespace escrow::ctl
