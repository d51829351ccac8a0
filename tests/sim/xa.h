// X/Open's flags and codes, apart from the broker's own copy.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "escrow/v1/xa.pb.h"

namespace escrow::sim::xa {

inline constexpr std::uint32_t kNoFlags = 0;
inline constexpr std::uint32_t kJoin = 0x00200000;
inline constexpr std::uint32_t kSuspend = 0x02000000;
inline constexpr std::uint32_t kSuccess = 0x04000000;
inline constexpr std::uint32_t kResume = 0x08000000;
inline constexpr std::uint32_t kFail = 0x20000000;
inline constexpr std::uint32_t kOnePhase = 0x40000000;

inline constexpr int kOk = 0;
inline constexpr int kReadOnly = 3;
inline constexpr int kHeuristicRollback = 6;
inline constexpr int kHeuristicCommit = 7;
inline constexpr int kLostStream = 101;
inline constexpr int kTimedOut = 106;
inline constexpr int kResourceError = -3;
inline constexpr int kUnknownXid = -4;
inline constexpr int kWrongState = -6;

inline bool IsRolledBack(int code) { return code >= 100 && code <= 107; }
inline bool IsHeuristic(int code) { return code == kHeuristicRollback || code == kHeuristicCommit; }

inline std::string NameOf(const v1::Xid& xid) {
  return absl::StrCat(xid.format_id(), ":", absl::BytesToHexString(xid.global_id()), ":",
                      absl::BytesToHexString(xid.qualifier()));
}

}  // namespace escrow::sim::xa
