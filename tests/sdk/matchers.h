#pragma once

#include <gmock/gmock.h>

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/errors.h"

namespace escrow::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename Value>
absl::Status StatusOf(const absl::StatusOr<Value>& result) {
  return result.status();
}

// For a Status or a StatusOr.
MATCHER(Succeeds, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

// Likewise: an error of that kind, with `text` in its message.
MATCHER_P2(FailsAs, kind, text, "") {
  *result_listener << StatusOf(arg);
  return KindOf(StatusOf(arg)) == kind && StatusOf(arg).message().find(text) != std::string::npos;
}

}  // namespace escrow::testing
