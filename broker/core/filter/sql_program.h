// An SQL92 condition as steps for a stack, so that its evaluation never recurses.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"

namespace escrow::core::sql {

// Holds every 64-bit integer exactly.
using Number = long double;

// Takes 12, -1.5, .5 and 1e3, and nothing else.
std::optional<Number> ParseNumber(absl::string_view text);

// clang-format off
enum class Op : std::uint8_t {
  // These push a value.
  kNull, kTrue, kFalse, kNumber, kString, kProperty,
  // These replace the top one.
  kNot, kNegate, kToNumber, kIsNull, kIn, kContains, kStartsWith, kEndsWith,
  // These replace two.
  kAnd, kOr, kEqual, kLess, kGreater,
  // This replaces three.
  kBetween,

  // Only a JMS selector has the rest. These push a number of that type of Java.
  kInt, kLong, kFloat, kDouble,
  // This replaces the top value.
  kLike,
  // These replace two.
  kNotEqual, kLessOrEqual, kGreaterOrEqual, kAdd, kSubtract, kMultiply, kDivide,
  // This replaces three.
  kNotBetween,
};
// clang-format on

struct Step {
  Op op = Op::kNull;
  Number number = 0;
  // The string, the property's name, the choices of IN, or the pattern of LIKE.
  std::vector<std::string> texts;
};

using Program = std::vector<Step>;

// Gives null for a missing property.
using Properties = absl::FunctionRef<const std::string*(const std::string& name)>;

// Logic has three values. NULL and a failed conversion are not true.
bool IsTrue(const Program& program, Properties properties);

}  // namespace escrow::core::sql
