// XA's vocabulary: the name of a branch, the flags of a call and its result.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>

namespace escrow {

// Names a branch. All three parts count, and the last two are any bytes.
struct Xid {
  static constexpr std::size_t kMaxPartBytes = 64;

  // Not -1, which is the null Xid.
  std::int64_t format_id = 0;
  // Not empty.
  std::string global_id;
  std::string qualifier;

  // As escrowctl shows and takes it: "<format id>:<global id in hex>:<qualifier in hex>".
  std::string name() const;

  auto operator<=>(const Xid&) const = default;
};

// With X/Open's values, so that a manager's own flags can be cast.
enum class XaFlags : std::uint32_t {
  kNone = 0,
  // For `Start`.
  kJoin = 0x00200000,
  kResume = 0x08000000,
  // For `End`.
  kSuccess = 0x04000000,
  kSuspend = 0x02000000,
  kFail = 0x20000000,
  // For `Commit`.
  kOnePhase = 0x40000000,
};

// With X/Open's values.
enum class XaCode : std::int32_t {
  kOk = 0,
  // From `Prepare`: the branch held nothing, and is over.
  kReadOnly = 3,
  // An operator decided the branch. It stays until `Forget`.
  kHeuristicRollback = 6,
  kHeuristicCommit = 7,
  // The branch's work is undone.
  kRolledBack = 100,
  kRolledBackConnectionLost = 101,
  kRolledBackTimedOut = 106,
  kAsyncRefused = -2,
  // XAER_RMERR, from `Start` alone: the broker is at one of its limits.
  kRefused = -3,
  kUnknownXid = -4,
  kInvalid = -5,
  // The call does not fit the state of the branch or of the session.
  kWrongState = -6,
  // XAER_RMFAIL: the broker could not be reached, or could not act now. The call may have taken
  // effect all the same, and a prepared branch is never lost by this.
  kUnavailable = -7,
  kDuplicateXid = -8,
};

struct [[nodiscard]] XaResult {
  XaCode code = XaCode::kOk;
  // Unless it is `kOk` or `kReadOnly`: the cause, for people.
  std::string detail;

  // False for `kReadOnly`, after which no commit may follow.
  bool ok() const { return code == XaCode::kOk; }
  // Any of X/Open's XA_RB* codes.
  bool rolled_back() const { return code >= XaCode::kRolledBack; }
};

}  // namespace escrow
