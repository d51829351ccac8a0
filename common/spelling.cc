#include "common/spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace escrow {
namespace {

std::size_t EditDistance(absl::string_view from, absl::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t changed = diagonal + (c == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({changed, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Nearest FindNearest(absl::string_view typed, const std::vector<std::string>& names) {
  Nearest nearest{names.front(), EditDistance(typed, names.front())};
  for (const std::string& name : names) {
    if (const std::size_t distance = EditDistance(typed, name); distance < nearest.distance) {
      nearest = {name, distance};
    }
  }
  return nearest;
}

}  // namespace escrow
