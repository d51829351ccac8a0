#include "broker/core/filter/java_literals.h"

#include <charconv>
#include <cstdint>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace escrow::core::jms {
namespace {

// They may stand only between digits.
bool DropUnderscores(std::string& text, bool is_hex) {
  const auto is_digit = [&](std::size_t at) {
    return at < text.size() &&
           (is_hex ? absl::ascii_isxdigit(text[at]) : absl::ascii_isdigit(text[at]));
  };
  for (std::size_t at = text.find('_'); at != std::string::npos; at = text.find('_', at)) {
    const std::size_t before = at - 1;
    at = text.find_first_not_of('_', at);
    if (!is_digit(before) || !is_digit(at)) return false;
  }
  std::erase(text, '_');
  return true;
}

// In decimal, only a minus makes room for the lowest value. In other bases the top bit is the sign.
template <typename Signed>
std::optional<sql::Step> FitInteger(sql::Op op, std::uint64_t digits, bool is_decimal,
                                    bool negated) {
  using Unsigned = std::make_unsigned_t<Signed>;
  const std::uint64_t most =
      is_decimal
          ? static_cast<std::uint64_t>(std::numeric_limits<Signed>::max()) + (negated ? 1 : 0)
          : std::numeric_limits<Unsigned>::max();
  if (digits > most) return std::nullopt;
  return sql::Step{op,
                   static_cast<sql::Number>(static_cast<Signed>(negated ? 0 - digits : digits))};
}

std::optional<sql::Step> ParseInteger(absl::string_view text, bool negated) {
  const bool is_long = absl::ConsumeSuffix(&text, "l");
  int base = absl::StartsWith(text, "0") ? 8 : 10;
  if (absl::ConsumePrefix(&text, "0x")) {
    base = 16;
  } else if (absl::ConsumePrefix(&text, "0b")) {
    base = 2;
  }
  std::uint64_t digits = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), digits, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  auto as_int = FitInteger<std::int32_t>(sql::Op::kInt, digits, base == 10, negated);
  if (as_int && !is_long) return as_int;
  return FitInteger<std::int64_t>(sql::Op::kLong, digits, base == 10, negated);
}

template <typename Real>
std::optional<sql::Step> ParseReal(sql::Op op, absl::string_view text, bool negated) {
  const bool is_hex = absl::ConsumePrefix(&text, "0x");
  if (is_hex && text.find_first_not_of("0123456789abcdef.p+-") != absl::string_view::npos) {
    return std::nullopt;
  }
  Real real = 0;
  const absl::from_chars_result parsed =
      absl::from_chars(text.begin(), text.end(), real,
                       is_hex ? absl::chars_format::hex : absl::chars_format::general);
  if (parsed.ec != std::errc() || parsed.ptr != text.end()) return std::nullopt;
  return sql::Step{op, static_cast<sql::Number>(negated ? -real : real)};
}

}  // namespace

std::optional<sql::Step> ParseLiteral(std::string text, bool negated) {
  absl::AsciiStrToLower(&text);
  const bool is_hex = absl::StartsWith(text, "0x");
  if (!DropUnderscores(text, is_hex)) return std::nullopt;
  if (text.find_first_of(is_hex ? "p" : ".efd") == std::string::npos) {
    return ParseInteger(text, negated);
  }
  const char suffix = text.back();
  if (suffix == 'f' || suffix == 'd') text.pop_back();
  return suffix == 'f' ? ParseReal<float>(sql::Op::kFloat, text, negated)
                       : ParseReal<double>(sql::Op::kDouble, text, negated);
}

}  // namespace escrow::core::jms
