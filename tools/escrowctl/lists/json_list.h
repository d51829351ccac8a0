// Lists in JSON, as escrowctl prints them and as jq makes them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace escrow::ctl {

// By its first tokens, so that a table with a title in brackets is not taken for it.
bool BeginsAsJson(std::string_view text);

struct JsonList {
  std::vector<std::string> values;
  bool has_objects = false;
};

// Takes arrays, single objects and JSON Lines, with "# comments" between items. An item is a
// string, a whole number, or an object whose `field` is one of those or an array of them. The
// summary of a dry run gives its `ids`.
absl::StatusOr<JsonList> ParseJsonList(std::string_view text, const std::string& field);

}  // namespace escrow::ctl
