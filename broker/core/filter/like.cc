#include "broker/core/filter/like.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "absl/container/fixed_array.h"
#include "absl/strings/strip.h"

namespace escrow::core::jms {
namespace {

// In a compiled pattern. UTF-8 has neither byte.
constexpr char kAnyOne = '\xFE';
constexpr char kAnyRun = '\xFF';

// Up to 64 bytes of a pattern as an automaton. Bit i of its state says that the text so far matches
// the pattern up to byte i, so one step follows every possible match at once.
class Section {
 public:
  // Takes its bytes off the front of `pattern`, which does not begin with kAnyRun.
  explicit Section(absl::string_view& pattern) {
    for (std::uint64_t bit = 1; bit != 0 && !pattern.empty(); bit <<= 1) {
      const char wanted = pattern.front();
      (wanted == kAnyOne ? any_one_ : takes_[static_cast<unsigned char>(wanted)]) |= bit;
      pattern.remove_prefix(1);
      for (; !pattern.empty() && pattern.front() == kAnyRun; pattern.remove_prefix(1)) {
        before_run_ |= bit;
      }
      last_ = bit;
    }
  }

  // `may_begin`: the sections before it match the text before this byte. Gives whether they and
  // this one match the text with it.
  bool Step(char byte, bool may_begin) {
    const bool continues = IsContinuation(byte);
    const std::uint64_t takes =
        takes_[static_cast<unsigned char>(byte)] | (continues ? 0 : any_one_);
    const std::uint64_t stays = before_run_ | (continues ? any_one_ : 0);
    state_ = (((state_ << 1) | (may_begin ? 1 : 0)) & takes) | (state_ & stays);
    return (state_ & last_) != 0;
  }

 private:
  std::array<std::uint64_t, 256> takes_{};
  std::uint64_t any_one_ = 0;
  std::uint64_t before_run_ = 0;
  std::uint64_t last_ = 0;
  std::uint64_t state_ = 0;
};

}  // namespace

absl::StatusOr<std::string> CompileLike(absl::string_view pattern, absl::string_view escape) {
  std::string compiled;
  while (!pattern.empty()) {
    const bool is_escaped = !escape.empty() && absl::ConsumePrefix(&pattern, escape);
    if (is_escaped && absl::ConsumePrefix(&pattern, escape)) {
      compiled.append(escape.data(), escape.size());
    } else if (absl::ConsumePrefix(&pattern, "_")) {
      compiled += is_escaped ? '_' : kAnyOne;
    } else if (absl::ConsumePrefix(&pattern, "%")) {
      compiled += is_escaped ? '%' : kAnyRun;
    } else if (is_escaped) {
      return absl::InvalidArgumentError("_, % or itself must follow the escape character");
    } else {
      compiled += pattern.front();
      pattern.remove_prefix(1);
    }
  }
  return compiled;
}

bool IsLike(absl::string_view text, absl::string_view compiled) {
  const std::size_t leading_runs = std::min(compiled.find_first_not_of(kAnyRun), compiled.size());
  compiled.remove_prefix(leading_runs);
  // By length, whether the pattern so far matches that much of the text.
  absl::FixedArray<bool> matches(text.size() + 1, leading_runs > 0);
  matches[0] = true;
  while (!compiled.empty()) {
    Section section(compiled);
    bool may_begin = std::exchange(matches[0], false);
    for (std::size_t at = 0; at < text.size(); ++at) {
      may_begin = std::exchange(matches[at + 1], section.Step(text[at], may_begin));
    }
  }
  return matches.back();
}

}  // namespace escrow::core::jms
