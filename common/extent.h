// Places in the commit log.
#pragma once

#include <cstdint>

namespace escrow {

// A byte of the log, counted from its first ever. It does not depend on how the log is cut into
// files, so it means the same on every copy of the log.
enum class LogPosition : std::uint64_t {};

constexpr std::uint64_t ToInteger(LogPosition position) {
  return static_cast<std::uint64_t>(position);
}
constexpr LogPosition operator+(LogPosition position, std::uint64_t bytes) {
  return LogPosition{ToInteger(position) + bytes};
}
constexpr std::uint64_t operator-(LogPosition later, LogPosition earlier) {
  return ToInteger(later) - ToInteger(earlier);
}

// One record or message in the log, with its header.
struct Extent {
  LogPosition position{};
  std::uint32_t size = 0;

  LogPosition end() const { return position + size; }
  bool operator==(const Extent&) const = default;
};

}  // namespace escrow
