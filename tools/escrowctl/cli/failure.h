// The three ways in which a command fails, each with its exit code.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace escrow::ctl {

template <typename... Pieces>
absl::Status Refused(const Pieces&... pieces) {
  return absl::FailedPreconditionError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status BadUsage(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status Unreachable(const Pieces&... pieces) {
  return absl::UnavailableError(absl::StrCat(pieces...));
}

// Keeps the code of a file's error from passing for bad usage or an unreachable broker.
inline absl::Status AsRefusal(const absl::Status& status) {
  return status.ok() ? status : Refused(status.message());
}

// Says where or when a failure happened, and keeps its exit code.
template <typename... Pieces>
absl::Status Prefixed(const absl::Status& status, const Pieces&... pieces) {
  return {status.code(), absl::StrCat(pieces..., ": ", status.message())};
}

inline int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  if (absl::IsInvalidArgument(status)) return 2;
  if (absl::IsUnavailable(status)) return 3;
  return 1;
}

}  // namespace escrow::ctl
