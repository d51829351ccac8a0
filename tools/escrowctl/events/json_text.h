// Finds the pieces of JSON text without converting them, so that data passes through byte for byte.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace escrow::ctl {

// Of arrays and objects within an event's data.
inline constexpr int kDeepestData = 128;

void SkipJsonSpace(std::string_view& text);

// Takes the valid JSON value that `text` begins with. If there is none, leaves `text` at the
// mistake.
absl::StatusOr<std::string_view> TakeJsonValue(std::string_view& text, int deepest);

// Whether the text is exactly one JSON value that can stand as data on one line.
bool IsOneLineOfJson(std::string_view text);

// Leaves a valid value as it is if it takes one line, and else drops the space between its tokens.
std::string OnOneLine(std::string_view value);

// Takes the next member of a valid object, from its opening brace on. False after the last.
bool TakeJsonMember(std::string_view& object, std::string& name, std::string_view& value);

}  // namespace escrow::ctl
