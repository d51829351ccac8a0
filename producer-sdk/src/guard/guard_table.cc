#include "producer-sdk/src/guard/guard_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/drivers/statement.h"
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
  ESCROW_ASSIGN_OR_RETURN(const SqlResult read_only, db.Execute("SELECT @@read_only"));
  // It is 0 or 1, and since MariaDB 12 a word: OFF, ON, NO_LOCK or NO_LOCK_NO_ADMIN.
  const std::optional<std::string>& value = read_only.rows.at(0).at(0);
  if (value == "0" || value == "OFF") return absl::OkStatus();
  return absl::FailedPreconditionError("the server is read-only; connect the guard to the primary");
}

absl::Status StrayConnection() {
  return Failure(ErrorKind::kInvalidArgument,
                 "the connection leads to another database than the guard's `connect`, or the "
                 "guard's table has been emptied; attach a guard to this database");
}

}  // namespace

GuardTable::GuardTable(const GuardOptions& options)
    : table_(options.table, options.check_durability),
      outbox_(options.table, options.check_durability),
      horizon_(options.horizon),
      pool_(options.connect, options.max_connections, options.lock_timeout) {}

absl::Status GuardTable::Open(bool create) {
  return pool_.Use([&](Database& db) -> absl::Status {
    dialect_ = db.dialect();
    // Reading takes no lock, so an instance can start while another's transaction is open.
    absl::Status ready = ReadDatabaseId(db);
    if (ready.ok()) ready = table_.CheckDurability(db);
    ESCROW_RETURN_IF_ERROR(db.Rollback());
    if (absl::IsNotFound(ready) && create) {
      ESCROW_RETURN_IF_ERROR(RefuseMySqlReplica(db));
      ready = table_.Create(db);
    }
    ESCROW_RETURN_IF_ERROR(ready);
    return database_id_.empty() ? NameDatabase(db) : absl::OkStatus();
  });
}

absl::Status GuardTable::NameDatabase(Database& db) {
  // Of the instances that start together, the one that inserts "#pruned" names the database.
  const absl::Status noted = Transact(db, [&] {
    ESCROW_RETURN_IF_ERROR(RefuseMySqlReplica(db));
    // Nobody could answer for halves that carry an id which the database has lost.
    ESCROW_RETURN_IF_ERROR(table_.CheckDurability(db));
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
}

absl::Status GuardTable::ReadDatabaseId(Database& db) {
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult notes,
      table_.Execute(db, "SELECT id FROM $0 WHERE id > '#database ' AND id < '#database!'"));
  if (!notes.rows.empty()) database_id_ = notes.rows[0][0]->substr(kDatabaseNote.size());
  return absl::OkStatus();
}

absl::StatusOr<GuardTable::Mark> GuardTable::Begin(Database& db, Isolation isolation) {
  if (db.dialect() != Dialect::kPostgres) {
    ESCROW_RETURN_IF_ERROR(db.Begin(isolation));
    return Mark();
  }
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult begun,
      db.BeginWith(isolation, absl::StrCat(kRunsOften, "SELECT txid_current()")));
  return Mark{.xid = begun.rows.at(0).at(0).value_or("")};
}

absl::Status GuardTable::Enter(Database& db, const Mark& mark, const std::string& id) const {
  if (!mark.xid.empty()) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(const bool inserted, table_.Insert(db, id));
  return inserted ? absl::OkStatus() : IdTaken(id);
}

absl::Status GuardTable::Verify(Database& db, const Mark& mark, const std::string& id,
                                KeyTable::Rider& rider) const {
  const std::string note = NoteOf(database_id_);
  // Outside a transaction the insert would commit by itself, and `VerifyKey` names the cause.
  if (mark.xid.empty() || !db.InTransaction()) {
    ESCROW_ASSIGN_OR_RETURN(const Ids missing, VerifyKey(db, table_, id, {note}, &rider));
    return missing.empty() ? absl::OkStatus() : StrayConnection();
  }
  ESCROW_ASSIGN_OR_RETURN(const KeyTable::Insertion insertion,
                          table_.InsertAndLookUp(db, id, note, rider));
  if (!insertion.is_new) return IdTaken(id);
  if (insertion.xid != mark.xid) return EndedByWork();
  return insertion.has_other ? absl::OkStatus() : StrayConnection();
}

absl::Status GuardTable::IdTaken(const std::string& id) const {
  return absl::AbortedError(absl::StrCat("the id ", id, " is in ", table_.name(), " already"));
}

bool GuardTable::WasCommitted(Database& db, const std::string& id) const {
  const absl::StatusOr<std::vector<KeyTable::Row>> found = table_.Select(db, "id = ?", {id});
  // A connection without autocommit has begun a transaction.
  if (db.InTransaction()) db.Rollback().IgnoreError();
  return found.ok() && !found->empty();
}

// A probe that finds the id commits, which puts the id on disk. Any other rolls back. It need leave
// nothing behind, since an id is inserted once, and that was before anyone could ask about it.
Verdict GuardTable::Judge(const std::string& id, std::chrono::system_clock::time_point entered_by,
                          bool is_prepared) {
  Verdict verdict;
  const absl::Status status = pool_.Use([&](Database& db) {
    bool undone = false;
    const Outcome probed = TransactOnce(db, Isolation::kReadCommitted, [&]() -> absl::Status {
      ESCROW_ASSIGN_OR_RETURN(verdict, Probe(db, id, entered_by, is_prepared));
      undone = verdict.kind != Verdict::Kind::kCommit;
      return undone ? absl::CancelledError() : absl::OkStatus();
    });
    if (absl::IsDeadlineExceeded(probed.status) || absl::IsAborted(probed.status)) {
      verdict = Unknown(absl::StrCat("the database transaction may still be open [",
                                     probed.status.message(), "]"));
      return absl::OkStatus();
    }
    return undone ? absl::OkStatus() : probed.status;
  });
  return status.ok() ? verdict : Unknown(std::string(status.message()));
}

absl::StatusOr<Verdict> GuardTable::Probe(Database& db, const std::string& id,
                                          std::chrono::system_clock::time_point entered_by,
                                          bool is_prepared) const {
  ESCROW_RETURN_IF_ERROR(RefuseMySqlReplica(db));
  ESCROW_ASSIGN_OR_RETURN(const bool inserted, table_.Insert(db, id));
  // Its id may have been pruned while it waited there.
  std::uint64_t outbox_rows = 0;
  if (is_prepared && has_outbox_) {
    ESCROW_ASSIGN_OR_RETURN(outbox_rows, outbox_.Delete(db, {id}));
  }
  // After the insert, since pruning commits its note together with its deletions.
  const std::string sql =
      absl::StrCat("SELECT at_ms, ", table_.durability().SettingsFault(db.dialect()),
                   " FROM $0 WHERE id IN (?, '#pruned') ORDER BY id");
  ESCROW_ASSIGN_OR_RETURN(const SqlResult notes, table_.Execute(db, sql, {NoteOf(database_id_)}));
  std::int64_t pruned_ms = 0;
  if (notes.rows.size() != 2 || !absl::SimpleAtoi(notes.rows[1][0].value_or(""), &pruned_ms)) {
    return WrongDatabase();
  }
  if (!inserted || outbox_rows > 0) {
    ESCROW_RETURN_IF_ERROR(Durability::StatusOf(notes.rows[1][1]));
    return Commit();
  }
  if (UnixMillis(entered_by) >= std::max(pruned_ms, HorizonMillis())) return Rollback();
  return Unknown("it is older than the guard's horizon, so its id may have been pruned");
}

absl::Status GuardTable::WrongDatabase() const {
  return absl::FailedPreconditionError(
      absl::StrCat("wrong database: `connect` no longer leads to ", database_id_));
}

absl::Status GuardTable::CreateOutbox() {
  return Read([&](Database& db) {
    ESCROW_RETURN_IF_ERROR(RefuseMySqlReplica(db));
    ESCROW_RETURN_IF_ERROR(db.Rollback());
    return outbox_.Create(db);
  });
}

absl::Status GuardTable::FindOutbox() {
  if (!outbox_.has_legal_name()) {
    return absl::NotFoundError(
        absl::StrCat("the name ", outbox_.name(), " is over 63 characters; shorten `table`"));
  }
  ESCROW_RETURN_IF_ERROR(Read([&](Database& db) { return outbox_.Check(db); }));
  has_outbox_ = true;
  return absl::OkStatus();
}

absl::StatusOr<OutboxTable::Count> GuardTable::CountOutbox() {
  OutboxTable::Count count;
  ESCROW_RETURN_IF_ERROR(Read([&](Database& db) -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(count, outbox_.CountRows(db));
    return absl::OkStatus();
  }));
  return count;
}

absl::StatusOr<OutboxTable::Payloads> GuardTable::ReadFromOutbox(const Ids& ids) {
  OutboxTable::Payloads payloads;
  ESCROW_RETURN_IF_ERROR(ReadCommitted([&](Database& db) -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(payloads, outbox_.ReadMessages(db, ids, NoteOf(database_id_)));
    if (payloads.size() == ids.size()) return absl::OkStatus();
    ESCROW_ASSIGN_OR_RETURN(const auto note, table_.Select(db, "id = ?", {NoteOf(database_id_)}));
    return note.empty() ? WrongDatabase() : absl::OkStatus();
  }));
  return payloads;
}

// From here on a check goes by the ids, which may have been pruned while the messages waited.
absl::StatusOr<std::uint64_t> GuardTable::TakeOutOfOutbox(const Ids& ids) {
  std::uint64_t rows = 0;
  ESCROW_RETURN_IF_ERROR(Write(RunOptions().max_attempts, [&](Database& db) -> absl::Status {
    ESCROW_RETURN_IF_ERROR(table_.Renew(db, ids));
    ESCROW_ASSIGN_OR_RETURN(rows, outbox_.Delete(db, ids));
    ESCROW_ASSIGN_OR_RETURN(const Ids missing, table_.Missing(db, {NoteOf(database_id_)}));
    return missing.empty() ? absl::OkStatus() : WrongDatabase();
  }));
  return rows;
}

absl::StatusOr<std::uint64_t> GuardTable::Prune(const FindDecided& find_decided) {
  constexpr std::uint32_t kAttempts = RunOptions().max_attempts;
  OldKeys rest = OldIds();
  ESCROW_RETURN_IF_ERROR(
      Write(kAttempts, [&](Database& db) { return NotePruned(db, rest.cutoff_ms); }));
  std::uint64_t count = 0;
  while (!rest.after.empty()) {
    KeyPage page;
    ESCROW_RETURN_IF_ERROR(Write(kAttempts, [&](Database& db) -> absl::Status {
      ESCROW_ASSIGN_OR_RETURN(page, ReadPage(db, table_, rest));
      return absl::OkStatus();
    }));
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t deleted, Forget(page, find_decided, kAttempts));
    count += deleted;
    rest.after = page.next;
  }
  return count;
}

absl::StatusOr<std::uint64_t> GuardTable::PruneNextPage(const FindDecided& find_decided) {
  KeyPage page;
  ESCROW_RETURN_IF_ERROR(Write(/*max_attempts=*/1, [&](Database& db) -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(page, ReadNextPage(db, table_, OldIds()));
    return absl::OkStatus();
  }));
  return Forget(page, find_decided, /*max_attempts=*/1);
}

// No connection is held while the broker is asked.
absl::StatusOr<std::uint64_t> GuardTable::Forget(const KeyPage& page,
                                                 const FindDecided& find_decided,
                                                 std::uint32_t max_attempts) {
  Ids ids;
  // The note follows the rows and not this host's clock, which may have jumped by years.
  std::int64_t newest_ms = 0;
  for (const auto& [id, at_ms] : page.old) {
    if (absl::StrContains(id, ' ')) continue;  // It is an inbox's, in the same table.
    ids.push_back(id);
    newest_ms = std::max(newest_ms, at_ms);
  }
  ESCROW_ASSIGN_OR_RETURN(const Ids decided, find_decided(ids));
  if (decided.empty()) return 0;
  Ids deleted;
  ESCROW_RETURN_IF_ERROR(Write(max_attempts, [&](Database& db) -> absl::Status {
    ESCROW_RETURN_IF_ERROR(NotePruned(db, newest_ms));
    ESCROW_ASSIGN_OR_RETURN(deleted, DeleteOld(db, table_, decided, HorizonMillis()));
    return absl::OkStatus();
  }));
  return deleted.size();
}

absl::Status GuardTable::NotePruned(Database& db, std::int64_t before_ms) const {
  // A half is younger than its id by the length of the work, and is dated by another clock.
  const std::string doubtful_ms = absl::StrCat(before_ms + (horizon_.count() / 10));
  return table_
      .Execute(db, "UPDATE $0 SET at_ms = ? WHERE id = '#pruned' AND at_ms < ?",
               {doubtful_ms, doubtful_ms})
      .status();
}

absl::Status GuardTable::Read(const ConnectionPool::Job& job) {
  return pool_.Use([&](Database& db) {
    ESCROW_RETURN_IF_ERROR(job(db));
    // A connection without autocommit has begun a transaction.
    return db.InTransaction() ? db.Rollback() : absl::OkStatus();
  });
}

// Only MySQL can be set to read what is not committed.
absl::Status GuardTable::ReadCommitted(const ConnectionPool::Job& job) {
  if (dialect_ != Dialect::kMySql) return Read(job);
  return pool_.Use([&](Database& db) { return Transact(db, [&] { return job(db); }); });
}

absl::Status GuardTable::Write(std::uint32_t max_attempts, const ConnectionPool::Job& job) {
  return pool_.Use([&](Database& db) {
    const auto work = [&] {
      ESCROW_RETURN_IF_ERROR(RefuseMySqlReplica(db));
      return job(db);
    };
    return Transact(db, work, max_attempts);
  });
}

OldKeys GuardTable::OldIds() const {
  return {.after = std::string(1, KeyTable::kNotePrefix + 1),
          .before = "~",
          .cutoff_ms = HorizonMillis()};
}

std::int64_t GuardTable::HorizonMillis() const {
  return UnixMillis(std::chrono::system_clock::now()) - horizon_.count();
}

}  // namespace escrow::sdk
