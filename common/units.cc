#include "common/units.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace escrow {
namespace {

struct Unit {
  const char* name;
  double scale;
};

constexpr double kDay = 86'400'000;
constexpr auto kTimeUnits =
    std::to_array<Unit>({{"d", kDay}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}});

constexpr double kTiB = 1024.0 * kGiB;
constexpr auto kBinaryUnits =
    std::to_array<Unit>({{"TiB", kTiB}, {"GiB", kGiB}, {"MiB", kMiB}, {"KiB", kKiB}, {"B", 1}});
constexpr auto kOtherSizeUnits = std::to_array<Unit>({{"T", kTiB},
                                                      {"G", kGiB},
                                                      {"M", kMiB},
                                                      {"K", kKiB},
                                                      {"TB", 1e12},
                                                      {"GB", 1e9},
                                                      {"MB", 1e6},
                                                      {"KB", 1e3},
                                                      {"", 1}});

std::string TakeWhile(std::string_view& text, bool (*belongs)(unsigned char)) {
  const auto length = std::find_if_not(text.begin(), text.end(), belongs) - text.begin();
  std::string taken(text.substr(0, length));
  text.remove_prefix(length);
  return taken;
}

// Takes one number with its unit off the front of `text`.
std::optional<double> TakeQuantity(std::string_view& text, std::span<const Unit> units) {
  const std::string digits =
      TakeWhile(text, [](unsigned char c) { return absl::ascii_isdigit(c) || c == '.'; });
  TakeWhile(text, absl::ascii_isspace);
  const std::string name = TakeWhile(text, absl::ascii_isalpha);
  TakeWhile(text, absl::ascii_isspace);
  double number = 0;
  if (!absl::SimpleAtod(digits, &number)) return std::nullopt;
  for (const Unit& unit : units) {
    if (absl::EqualsIgnoreCase(name, unit.name)) return number * unit.scale;
  }
  return std::nullopt;
}

absl::Status NotA(const char* what, std::string_view text) {
  return absl::InvalidArgumentError(
      absl::StrCat("'", absl::CHexEscape(std::string(text)), "' is not a ", what));
}

}  // namespace

absl::StatusOr<std::chrono::milliseconds> ParseDuration(std::string_view text) {
  if (text == "0") return std::chrono::milliseconds(0);
  double total = 0;
  std::string_view rest = text;
  do {
    const std::optional<double> part = TakeQuantity(rest, kTimeUnits);
    if (!part) return NotA("duration; write a number and a unit, such as 250ms, 5s or 72h", text);
    total += *part;
  } while (!rest.empty());
  if (total > 100 * 365 * kDay) return NotA("duration of at most 100 years", text);
  return std::chrono::milliseconds(std::llround(total));
}

absl::StatusOr<std::uint64_t> ParseByteSize(std::string_view text) {
  for (const std::span<const Unit> units :
       {std::span<const Unit>(kBinaryUnits), std::span<const Unit>(kOtherSizeUnits)}) {
    std::string_view rest = text;
    const std::optional<double> bytes = TakeQuantity(rest, units);
    if (!bytes || !rest.empty()) continue;
    if (*bytes > 1024 * kTiB) return NotA("size of at most 1024TiB", text);
    return static_cast<std::uint64_t>(std::llround(*bytes));
  }
  return NotA("size; write bytes or a number and a unit, such as 4096, 64KiB or 4GiB", text);
}

std::string FormatDuration(std::chrono::milliseconds duration) {
  std::int64_t rest = std::max<std::int64_t>(duration.count(), 0);
  std::string text;
  for (const Unit& unit : kTimeUnits) {
    const auto scale = static_cast<std::int64_t>(unit.scale);
    const bool second_unit = !text.empty();
    if (rest >= scale) absl::StrAppend(&text, rest / scale, unit.name);
    if (second_unit) break;
    rest %= scale;
  }
  return text.empty() ? "0s" : text;
}

std::string FormatByteSize(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  for (const Unit& unit : kBinaryUnits) {
    if (size >= unit.scale) return absl::StrCat(std::round(size / unit.scale * 10) / 10, unit.name);
  }
  return "0B";
}

}  // namespace escrow
