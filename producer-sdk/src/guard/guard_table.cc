#include "producer-sdk/src/guard/guard_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/sql/sql_transaction.h"
#include "sdk-common/src/uuid.h"

namespace escrow::sdk {
namespace {

constexpr absl::string_view kDatabaseNote = "#database ";

std::string NoteOf(const std::string& database_id) {
  return absl::StrCat(kDatabaseNote, database_id);
}

// The other two refuse a replica's writes by themselves. MySQL lets privileged users through.
absl::Status RefuseMySqlReplica(Database& db) {
  if (db.dialect() != Dialect::kMySql) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(const SqlResult read_only,
                          db.Execute("SELECT 1 FROM DUAL WHERE @@read_only"));
  if (read_only.rows.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("the server is read-only; connect the guard to the primary");
}

}  // namespace

GuardTable::GuardTable(const GuardOptions& options)
    : table_(options.table),
      horizon_(options.horizon),
      pool_(options.connect, options.max_connections, options.lock_timeout) {}

absl::Status GuardTable::Open(bool create) {
  return pool_.Use([&](Database& db) -> absl::Status {
    // Reading takes no lock, so an instance can start while another's transaction is open.
    const absl::Status read = ReadDatabaseId(db);
    ESCROW_RETURN_IF_ERROR(db.Rollback());
    if (!database_id_.empty()) return absl::OkStatus();
    ESCROW_RETURN_IF_ERROR(absl::IsNotFound(read) && create ? table_.Create(db) : read);

    // Of the instances that start together, the one that inserts "#pruned" names the database.
    const absl::Status noted = Transact(db, [&] {
      return table_
          .Execute(db, "INSERT INTO $0 (id, at_ms) VALUES ('#pruned', 0), (?, 0)",
                   {NoteOf(RandomUuid())})
          .status();
    });
    if (!absl::IsAlreadyExists(noted)) ESCROW_RETURN_IF_ERROR(noted);
    ESCROW_RETURN_IF_ERROR(ReadDatabaseId(db));
    if (!database_id_.empty()) return db.Rollback();
    return absl::FailedPreconditionError(
        absl::StrCat("the row '#database ...' has been deleted from ", table_.name(),
                     "; put it back, or delete '#pruned' too for the database to get a new id"));
  });
}

absl::Status GuardTable::ReadDatabaseId(Database& db) {
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult notes,
      table_.Execute(db, "SELECT id FROM $0 WHERE id > '#database ' AND id < '#database!'"));
  if (!notes.rows.empty()) database_id_ = notes.rows[0][0]->substr(kDatabaseNote.size());
  return absl::OkStatus();
}

absl::Status GuardTable::Enter(Database& db, const std::string& id) const {
  ESCROW_ASSIGN_OR_RETURN(const bool inserted, table_.Insert(db, id));
  if (inserted) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat("the id ", id, " is in ", table_.name(), " already"));
}

absl::Status GuardTable::Verify(Database& db, const std::string& id) const {
  ESCROW_ASSIGN_OR_RETURN(const Ids missing, VerifyKey(db, table_, id, {NoteOf(database_id_)}));
  if (missing.empty()) return absl::OkStatus();
  return Failure(ErrorKind::kInvalidArgument,
                 "the connection leads to another database than the guard's `connect`, or the "
                 "guard's table has been emptied; attach a guard to this database");
}

Verdict GuardTable::Judge(const std::string& id, std::chrono::system_clock::time_point entered_by) {
  absl::StatusOr<Verdict> verdict;
  const absl::Status status = pool_.Use([&](Database& db) {
    verdict = Probe(db, id, entered_by);
    const absl::Status undone = db.Rollback();
    if (absl::IsDeadlineExceeded(verdict.status()) || absl::IsAborted(verdict.status())) {
      verdict = Unknown(absl::StrCat("the database transaction may still be open [",
                                     verdict.status().message(), "]"));
    }
    return verdict.ok() ? undone : verdict.status();
  });
  return status.ok() ? *std::move(verdict) : Unknown(std::string(status.message()));
}

// The caller rolls back. Nothing need be left behind, since an id is inserted once, and that was
// before anyone could ask about it.
absl::StatusOr<Verdict> GuardTable::Probe(Database& db, const std::string& id,
                                          std::chrono::system_clock::time_point entered_by) const {
  ESCROW_RETURN_IF_ERROR(db.Begin(Isolation::kReadCommitted));
  ESCROW_RETURN_IF_ERROR(RefuseMySqlReplica(db));
  ESCROW_ASSIGN_OR_RETURN(const bool inserted, table_.Insert(db, id));
  // After the insert, since pruning writes its note before it deletes.
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult notes,
      table_.Execute(db, "SELECT at_ms FROM $0 WHERE id IN (?, '#pruned') ORDER BY id",
                     {NoteOf(database_id_)}));
  std::int64_t pruned_ms = 0;
  if (notes.rows.size() != 2 || !absl::SimpleAtoi(notes.rows[1][0].value_or(""), &pruned_ms)) {
    return absl::FailedPreconditionError(
        absl::StrCat("wrong database: `connect` no longer leads to ", database_id_));
  }
  if (!inserted) return Commit();
  if (UnixMillis(entered_by) >= std::max(pruned_ms, HorizonMillis())) return Rollback();
  return Unknown("it is older than the guard's horizon, so its id may have been pruned");
}

absl::StatusOr<std::uint64_t> GuardTable::Prune(
    const std::function<absl::StatusOr<Ids>(const Ids&)>& undecided) {
  const std::int64_t cutoff_ms = HorizonMillis();
  // A half is younger than its id by the length of the work, and is dated by another clock.
  const std::string doubtful_ms = absl::StrCat(cutoff_ms + horizon_.count() / 10);
  const auto decided = [&](Ids ids) -> absl::StatusOr<Ids> {
    ESCROW_ASSIGN_OR_RETURN(const Ids keep, undecided(ids));
    for (const std::string& id : keep) std::erase(ids, id);
    return ids;
  };
  std::uint64_t count = 0;
  ESCROW_RETURN_IF_ERROR(pool_.Use([&](Database& db) -> absl::Status {
    ESCROW_RETURN_IF_ERROR(Transact(db, [&] {
      return table_
          .Execute(db, "UPDATE $0 SET at_ms = ? WHERE id = '#pruned' AND at_ms < ?",
                   {doubtful_ms, doubtful_ms})
          .status();
    }));
    ESCROW_ASSIGN_OR_RETURN(count, table_.Prune(db, cutoff_ms, decided));
    return absl::OkStatus();
  }));
  return count;
}

std::int64_t GuardTable::HorizonMillis() const {
  return UnixMillis(std::chrono::system_clock::now()) - horizon_.count();
}

}  // namespace escrow::sdk
