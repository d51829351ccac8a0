// X/Open's flags and codes under its own names, apart from the product's copies of them.
#pragma once

#include <cstdint>

namespace escrow::testing {

inline constexpr std::uint32_t kTmNoFlags = 0;
inline constexpr std::uint32_t kTmMigrate = 0x00100000;
inline constexpr std::uint32_t kTmJoin = 0x00200000;
inline constexpr std::uint32_t kTmSuspend = 0x02000000;
inline constexpr std::uint32_t kTmSuccess = 0x04000000;
inline constexpr std::uint32_t kTmResume = 0x08000000;
inline constexpr std::uint32_t kTmNoWait = 0x10000000;
inline constexpr std::uint32_t kTmFail = 0x20000000;
inline constexpr std::uint32_t kTmOnePhase = 0x40000000;
inline constexpr std::uint32_t kTmAsync = 0x80000000;

inline constexpr int kXaOk = 0;
inline constexpr int kXaRdOnly = 3;
inline constexpr int kXaHeurRb = 6;
inline constexpr int kXaHeurCom = 7;
inline constexpr int kXaRbRollback = 100;
inline constexpr int kXaRbCommFail = 101;
inline constexpr int kXaRbTimeout = 106;
inline constexpr int kXaErAsync = -2;
inline constexpr int kXaErRmErr = -3;
inline constexpr int kXaErNota = -4;
inline constexpr int kXaErInval = -5;
inline constexpr int kXaErProto = -6;
inline constexpr int kXaErDupId = -8;

}  // namespace escrow::testing
