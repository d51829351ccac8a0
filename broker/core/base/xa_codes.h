// The flags and return codes of the X/Open XA interface, as far as the broker uses them.
#pragma once

#include <cstdint>

namespace escrow::core::xa {

inline constexpr std::uint32_t kNoFlags = 0;
inline constexpr std::uint32_t kJoin = 0x0020'0000;
inline constexpr std::uint32_t kSuspend = 0x0200'0000;
inline constexpr std::uint32_t kSuccess = 0x0400'0000;
inline constexpr std::uint32_t kResume = 0x0800'0000;
inline constexpr std::uint32_t kNoWait = 0x1000'0000;
inline constexpr std::uint32_t kFail = 0x2000'0000;
inline constexpr std::uint32_t kOnePhase = 0x4000'0000;
inline constexpr std::uint32_t kAsync = 0x8000'0000;

enum Code : std::int8_t {
  kOk = 0,
  kReadOnly = 3,
  kHeuristicRollback = 6,
  kHeuristicCommit = 7,
  kRolledBack = 100,
  kRolledBackForLostLink = 101,
  kRolledBackForTimeout = 106,
  kNoAsync = -2,
  kResourceError = -3,
  kUnknownXid = -4,
  kInvalid = -5,
  kOutOfTurn = -6,
  kDuplicateXid = -8,
};

}  // namespace escrow::core::xa
