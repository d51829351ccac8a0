// Reads a request's fields, and keeps the first that is missing or malformed as a refusal.
#pragma once

#include <cstdint>
#include <limits>

#include "absl/strings/numbers.h"
#include "broker/core/base/refusal.h"
#include "common/remoting/frame.h"

namespace escrow::api::rocketmq::remoting {

class Arguments {
 public:
  explicit Arguments(const Frame& frame) : frame_(frame) {}

  // Of a topic or a group, or an id. The core has stricter rules for each.
  absl::string_view Name(absl::string_view field) {
    constexpr std::size_t kLongest = 255;
    const absl::string_view name = frame_.Field(field);
    if (name.empty() || name.size() > kLongest) Fail(field, "a name of 1 to 255 bytes");
    return name;
  }

  // A count or an offset.
  template <typename Unsigned>
  Unsigned Number(absl::string_view field) {
    Unsigned number = 0;
    if (!absl::SimpleAtoi(frame_.Field(field), &number)) Fail(field, "a whole number from 0");
    return number;
  }

  std::int64_t NumberOr(absl::string_view field, std::int64_t if_missing) {
    const absl::string_view text = frame_.Field(field);
    std::int64_t number = if_missing;
    if (!text.empty() && !absl::SimpleAtoi(text, &number)) Fail(field, "a whole number");
    return number;
  }

  const core::Refusal& refusal() const { return refusal_; }

 private:
  void Fail(absl::string_view field, absl::string_view expected) {
    if (refusal_) return;
    refusal_ = core::Refuse(v1::Error::INVALID_ARGUMENT, "the field ", field, " is ",
                            core::Quote(frame_.Field(field)), "; give it ", expected);
  }

  const Frame& frame_;
  core::Refusal refusal_;
};

}  // namespace escrow::api::rocketmq::remoting
