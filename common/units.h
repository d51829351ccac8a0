// Durations and sizes as people type and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace escrow {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

// Reads "250ms", "1.5s", "1h30m" or "3d", up to 100 years. Only 0 may go without a unit.
absl::StatusOr<std::chrono::milliseconds> ParseDuration(std::string_view text);

// Reads "4096", "64KiB", "1.5GiB" or "10GB", in any case, up to 1 PiB. KB and K are 1,000 and
// 1,024.
absl::StatusOr<std::uint64_t> ParseByteSize(std::string_view text);

// Gives the two largest units, such as "250ms", "6s" or "3h5m".
std::string FormatDuration(std::chrono::milliseconds duration);

// Gives "512B", "4MiB" or "1.5GiB".
std::string FormatByteSize(std::uint64_t bytes);

}  // namespace escrow
