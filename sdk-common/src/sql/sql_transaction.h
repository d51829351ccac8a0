// BEGIN, some work, COMMIT: what the guard and the inbox have in common.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/outcome.h"
#include "sdk-common/src/sql/key_table.h"

namespace escrow::sdk {

using SqlWork = std::function<absl::Status()>;

Outcome NotDone(absl::Status why);

// Turns an exception into an error.
absl::Status CallWork(const SqlWork& work);

// Commits if `work` returns OK. Unknown if COMMIT's reply was lost, or after `IsEndedByWork`. The
// COMMIT is durable if `work` ends with `VerifyKey`.
Outcome TransactOnce(Database& db, Isolation isolation, const SqlWork& work);
// The same, where `begin` begins the transaction.
Outcome TransactOnce(Database& db, const SqlWork& begin, const SqlWork& work);

// Repeats `attempt`, with growing pauses, while it is not done for a reason that may pass.
Outcome Retrying(const RunOptions& options, const std::function<Outcome()>& attempt);

// Both, for the SDK's own statements.
absl::Status Transact(Database& db, const SqlWork& work,
                      std::uint32_t max_attempts = RunOptions().max_attempts);

// To be the last statement before COMMIT: fails unless the transaction that inserted `key` is still
// the open one, and its COMMIT will be durable. Gives those of `others` that the table lacks.
absl::StatusOr<KeyTable::Keys> VerifyKey(Database& db, const KeyTable& table,
                                         const std::string& key, KeyTable::Keys others = {},
                                         KeyTable::Rider* rider = nullptr);

// The error for a user's work that has committed or rolled back by itself.
absl::Status EndedByWork();
bool IsEndedByWork(const absl::Status& status);

}  // namespace escrow::sdk
