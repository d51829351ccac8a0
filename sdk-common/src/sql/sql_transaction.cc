#include "sdk-common/src/sql/sql_transaction.h"

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/sql/durability.h"
#include "sdk-common/src/validate.h"

namespace escrow::sdk {
namespace {

constexpr absl::string_view kEndedPayload = "escrow/ended-by-work";
constexpr std::uint32_t kMaxAttempts = 1000;

absl::Status RolledBackDuringWork() {
  return absl::AbortedError("the transaction was rolled back during the work, as by a deadlock");
}

// Whether this error of COMMIT shows that the transaction did not commit.
bool IsRefusal(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsAlreadyExists(status) ||
         absl::IsFailedPrecondition(status);
}

bool MayPass(const absl::Status& status) {
  const ErrorKind kind = KindOf(status);
  return kind == ErrorKind::kStaleId || (absl::IsAborted(status) && kind != ErrorKind::kConflict);
}

// Up to 2 ms at first and 256 ms at most, at random so that rivals fall out of step.
std::chrono::microseconds PauseAfter(std::uint32_t attempts) {
  const int longest = 1000 << std::min(attempts, 8U);
  std::random_device random;
  return std::chrono::microseconds(std::uniform_int_distribution(0, longest)(random));
}

}  // namespace

Outcome NotDone(absl::Status why) { return {.status = std::move(why)}; }

absl::Status CallWork(const SqlWork& work) {
  try {
    return work();
  } catch (...) {
    return absl::InternalError("the work threw: " + CurrentExceptionText());
  }
}

Outcome TransactOnce(Database& db, Isolation isolation, const SqlWork& work) {
  return TransactOnce(db, [&] { return db.Begin(isolation); }, work);
}

Outcome TransactOnce(Database& db, const SqlWork& begin, const SqlWork& work) {
  if (db.InTransaction()) {
    return NotDone(Failure(ErrorKind::kInvalidArgument,
                           "the connection is in a transaction; end it first, or use Guard::Join"));
  }
  ScopedSqliteSync sync(db);
  if (absl::Status raised = sync.Raise(); !raised.ok()) return NotDone(std::move(raised));
  Outcome outcome = NotDone(begin());
  if (outcome.status.ok()) {
    outcome.status = CallWork(work);
    // No error ends a transaction of PostgreSQL's on a live connection, so the work has done that.
    if (!outcome.status.ok() && db.dialect() == Dialect::kPostgres && !db.InTransaction() &&
        db.Execute("SELECT 1").ok()) {
      outcome.status = EndedByWork();
    }
  }
  if (outcome.status.ok()) {
    outcome.status = db.Commit();
    if (outcome.status.ok()) return {.kind = Outcome::Kind::kCommitted};
    if (!IsRefusal(outcome.status)) {
      outcome = {.kind = Outcome::Kind::kUnknown,
                 .status = OutcomeUnknown(
                     absl::StrCat("COMMIT was not confirmed [", outcome.status.message(), "]"))};
    }
  }
  if (IsEndedByWork(outcome.status)) outcome.kind = Outcome::Kind::kUnknown;
  // A connection that cannot even roll back is lost, and its transaction with it.
  db.Rollback().IgnoreError();
  return outcome;
}

Outcome Retrying(const RunOptions& options, const std::function<Outcome()>& attempt) {
  absl::Status valid = ValidateCount("max_attempts", options.max_attempts, 1, kMaxAttempts);
  if (!valid.ok()) return NotDone(std::move(valid));
  for (std::uint32_t attempts = 1;; ++attempts) {
    Outcome outcome = attempt();
    const bool again = outcome.kind == Outcome::Kind::kNotDone && MayPass(outcome.status);
    if (!again || attempts == options.max_attempts) return outcome;
    std::this_thread::sleep_for(PauseAfter(attempts));
  }
}

absl::Status Transact(Database& db, const SqlWork& work, std::uint32_t max_attempts) {
  const auto attempt = [&] { return TransactOnce(db, Isolation::kReadCommitted, work); };
  return Retrying({.max_attempts = max_attempts}, attempt).status;
}

absl::StatusOr<KeyTable::Keys> VerifyKey(Database& db, const KeyTable& table,
                                         const std::string& key, KeyTable::Keys others,
                                         KeyTable::Rider* rider) {
  if (!db.InTransaction()) {
    ESCROW_RETURN_IF_ERROR(db.Execute("SELECT 1").status());
    // Only in MySQL could later statements not commit by themselves. See its `Begin`.
    if (db.dialect() != Dialect::kMySql) return EndedByWork();
    ESCROW_ASSIGN_OR_RETURN(const auto committed, table.Select(db, "id = ?", {key}));
    return committed.empty() ? RolledBackDuringWork() : EndedByWork();
  }
  others.push_back(key);
  ESCROW_ASSIGN_OR_RETURN(KeyTable::Keys missing, table.Missing(db, others, rider));
  if (std::erase(missing, key) > 0) return RolledBackDuringWork();
  return missing;
}

absl::Status EndedByWork() {
  absl::Status ended = OutcomeUnknown(
      "the transaction ended during the work, so some of its SQL may have been committed, while "
      "nothing was sent. The work must return its errors, and must not commit, roll back or, in "
      "MySQL, change tables");
  ended.SetPayload(kEndedPayload, absl::Cord());
  return ended;
}

bool IsEndedByWork(const absl::Status& status) {
  return status.GetPayload(kEndedPayload).has_value();
}

}  // namespace escrow::sdk
