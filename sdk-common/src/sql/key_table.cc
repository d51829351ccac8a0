#include "sdk-common/src/sql/key_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/sql/sql_transaction.h"
#include "sdk-common/src/validate.h"

namespace escrow::sdk {
namespace {

constexpr std::size_t kMaxTableNameBytes = 127;

// Keys compare as bytes in each.
absl::string_view DefinitionIn(Dialect dialect) {
  if (dialect == Dialect::kPostgres) {
    return R"((id TEXT COLLATE "C" PRIMARY KEY, at_ms BIGINT NOT NULL))";
  }
  if (dialect == Dialect::kMySql) {
    return "(id VARBINARY(400) PRIMARY KEY, at_ms BIGINT NOT NULL) ENGINE = InnoDB";
  }
  return "(id TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID";
}

std::string Repeated(absl::string_view text, std::size_t count, absl::string_view separator) {
  return absl::StrJoin(std::vector(count, text), separator);
}

}  // namespace

std::int64_t UnixMillis(std::chrono::system_clock::time_point time) {
  return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

absl::Status KeyTable::ValidateName(const std::string& name) {
  const auto is_legal = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; };
  if (!name.empty() && name.size() <= kMaxTableNameBytes && std::ranges::all_of(name, is_legal)) {
    return absl::OkStatus();
  }
  return Failure(ErrorKind::kInvalidArgument,
                 "the table's name must be 1 to 127 characters of A-Z a-z 0-9 _ and .");
}

absl::Status KeyTable::ValidateHorizon(std::chrono::milliseconds horizon) {
  return ValidateDuration("horizon", horizon, std::chrono::seconds(1), std::chrono::days(36'500));
}

absl::Status KeyTable::Create(Database& db) const {
  if (db.InTransaction()) {
    return Failure(ErrorKind::kInvalidArgument,
                   "the connection is in a transaction; make the table before it begins");
  }
  const std::string sql =
      absl::StrCat("CREATE TABLE IF NOT EXISTS $0 ", DefinitionIn(db.dialect()));
  // PostgreSQL fails one of two that make the table at the same moment.
  return Execute(db, sql).ok() ? absl::OkStatus() : Execute(db, sql).status();
}

absl::StatusOr<bool> KeyTable::Insert(Database& db, const std::string& key) const {
  // A duplicate fails a whole transaction in PostgreSQL, and only the statement in the others.
  const absl::StatusOr<SqlResult> inserted = Execute(
      db,
      absl::StrCat("INSERT INTO $0 (id, at_ms) VALUES (?, ?)",
                   db.dialect() == Dialect::kPostgres ? " ON CONFLICT (id) DO NOTHING" : ""),
      {key, absl::StrCat(UnixMillis(std::chrono::system_clock::now()))});
  if (absl::IsAlreadyExists(inserted.status())) return false;
  if (!inserted.ok()) return inserted.status();
  return inserted->changed == 1;
}

absl::StatusOr<KeyTable::Keys> KeyTable::Missing(Database& db, const Keys& keys) const {
  if (db.dialect() == Dialect::kPostgres) {
    // Under SERIALIZABLE a SELECT would lock index pages, and so fail unrelated transactions.
    const std::string sql =
        absl::StrCat("INSERT INTO $0 (id, at_ms) VALUES ", Repeated("(?, 0)", keys.size(), ", "),
                     " ON CONFLICT (id) DO NOTHING RETURNING id");
    ESCROW_ASSIGN_OR_RETURN(Keys missing, FirstColumn(db, sql, keys));
    ESCROW_RETURN_IF_ERROR(Delete(db, missing));
    return missing;
  }
  // With IN, MySQL may scan a small table, and wait for the keys of other transactions.
  const std::string sql = Repeated("SELECT id FROM $0 WHERE id = ?", keys.size(), " UNION ALL ");
  ESCROW_ASSIGN_OR_RETURN(const Keys found, FirstColumn(db, sql, keys));
  Keys missing = keys;
  for (const std::string& key : found) std::erase(missing, key);
  return missing;
}

absl::StatusOr<std::uint64_t> KeyTable::Prune(
    Database& db, std::int64_t cutoff_ms,
    const std::function<absl::StatusOr<Keys>(Keys old)>& select) const {
  constexpr absl::string_view kNextFew =
      "SELECT id FROM $0 WHERE id > ? AND at_ms < ? ORDER BY id LIMIT 256";
  std::uint64_t count = 0;
  for (std::string after(1, kNotePrefix + 1);;) {
    Keys old;
    // In a transaction, since a connection without autocommit would leave one open.
    const auto find = [&]() -> absl::Status {
      ESCROW_ASSIGN_OR_RETURN(old, FirstColumn(db, kNextFew, {after, absl::StrCat(cutoff_ms)}));
      return absl::OkStatus();
    };
    ESCROW_RETURN_IF_ERROR(Transact(db, find));
    if (old.empty()) return count;
    after = old.back();
    ESCROW_ASSIGN_OR_RETURN(const Keys doomed, select(std::move(old)));
    ESCROW_RETURN_IF_ERROR(Transact(db, [&] { return Delete(db, doomed); }));
    count += doomed.size();
  }
}

absl::StatusOr<SqlResult> KeyTable::Execute(Database& db, absl::string_view sql,
                                            const std::vector<std::string>& parameters) const {
  absl::StatusOr<SqlResult> result = db.Execute(absl::Substitute(sql, name_), parameters);
  if (!absl::IsNotFound(result.status())) return result;
  return absl::NotFoundError(absl::StrCat("this database has no table ", name_,
                                          "; check the connection, or have the table made with the "
                                          "guard's `create_table` or the inbox's `CreateTable`"));
}

absl::StatusOr<KeyTable::Keys> KeyTable::FirstColumn(
    Database& db, absl::string_view sql, const std::vector<std::string>& parameters) const {
  ESCROW_ASSIGN_OR_RETURN(const SqlResult result, Execute(db, sql, parameters));
  Keys keys;
  for (const SqlResult::Row& row : result.rows) keys.push_back(row.front().value_or(""));
  return keys;
}

absl::Status KeyTable::Delete(Database& db, const Keys& keys) const {
  for (const std::string& key : keys) {
    ESCROW_RETURN_IF_ERROR(Execute(db, "DELETE FROM $0 WHERE id = ?", {key}).status());
  }
  return absl::OkStatus();
}

}  // namespace escrow::sdk
