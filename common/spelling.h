// Help with mistyped names.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace escrow {

struct Nearest {
  std::string name;
  // Characters to add, drop or change.
  std::size_t distance = 0;
};

// `names` may not be empty. Of names equally near, the first.
Nearest FindNearest(absl::string_view typed, const std::vector<std::string>& names);

}  // namespace escrow
