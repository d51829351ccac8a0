// Running a database transaction through the guard or the inbox, and how it ended.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "escrow/database.h"
#include "escrow/message.h"

namespace escrow {

struct RunOptions {
  Isolation isolation = Isolation::kDefault;
  // How often the transaction may run, 1 to 1,000. It runs again after a `kAborted` error, which
  // stands for a deadlock or a serialization failure.
  std::uint32_t max_attempts = 10;
};

struct [[nodiscard]] Outcome {
  enum class Kind : std::uint8_t {
    // No SQL took effect, and no message will be delivered.
    kNotDone,
    // The database has committed, and the messages are or will be delivered.
    kCommitted,
    // One of the two, but the database could not be asked which. Do not simply run the work again.
    kUnknown,
  };

  bool committed() const { return kind == Kind::kCommitted; }

  Kind kind = Kind::kNotDone;
  // Why it is not done or unknown, such as the work's own error. OK if it is committed.
  absl::Status status;
  // The guard's transaction id.
  std::string id;
  // After a commit: OK if the broker has released the messages. Otherwise it will, unless this is a
  // `kConflict` with an operator's rollback.
  absl::Status release;
  // One for each message, if `release` is OK.
  std::vector<Placement> placements;
  // The inbox had committed this message before, so the work did not run.
  bool repeated = false;
  // The messages went into the guard's outbox, from where any instance sends them.
  bool in_outbox = false;
};

}  // namespace escrow
