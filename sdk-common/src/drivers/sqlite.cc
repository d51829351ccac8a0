#include "escrow/sqlite.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace escrow {
namespace {

absl::StatusCode CodeOfSqliteError(sqlite3* connection) {
  constexpr int kPrimaryCodeMask = 0xff;
  const int code = sqlite3_extended_errcode(connection);
  if (code == SQLITE_CONSTRAINT_PRIMARYKEY || code == SQLITE_CONSTRAINT_UNIQUE) {
    return absl::StatusCode::kAlreadyExists;
  }
  switch (code & kPrimaryCodeMask) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
      return absl::StatusCode::kOk;
    case SQLITE_BUSY:
      return absl::StatusCode::kAborted;
    case SQLITE_CONSTRAINT:
      return absl::StatusCode::kFailedPrecondition;
    case SQLITE_CANTOPEN:
      return absl::StatusCode::kUnavailable;
    default:
      return absl::StartsWith(sqlite3_errmsg(connection), "no such table")
                 ? absl::StatusCode::kNotFound
                 : absl::StatusCode::kUnknown;
  }
}

SqlResult::Row CurrentRow(sqlite3_stmt* statement) {
  SqlResult::Row row(sqlite3_column_count(statement));
  for (int column = 0; column < std::ssize(row); ++column) {
    if (sqlite3_column_type(statement, column) == SQLITE_NULL) continue;
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
    row[column].emplace(bytes, bytes + sqlite3_column_bytes(statement, column));
  }
  return row;
}

}  // namespace

absl::Status SqliteStatus(sqlite3* connection) {
  if (connection == nullptr) return absl::UnavailableError("SQLite: no connection");
  return {CodeOfSqliteError(connection), absl::StrCat("SQLite: ", sqlite3_errmsg(connection))};
}

OpenedDatabase SqliteDatabase::Adopt(sqlite3* connection) {
  auto database = std::make_unique<SqliteDatabase>(connection);
  database->owned_.reset(connection);
  ESCROW_RETURN_IF_ERROR(SqliteStatus(connection));
  return database;
}

OpenedDatabase SqliteDatabase::Open(const std::string& path) {
  constexpr int kLockWaitMs = 5000;
  if (path.empty()) return absl::InvalidArgumentError("SQLite: the path is empty; name a file");
  sqlite3* connection = nullptr;
  if (sqlite3_open(path.c_str(), &connection) == SQLITE_OK) {
    sqlite3_busy_timeout(connection, kLockWaitMs);
  }
  return Adopt(connection);
}

// It takes the write lock at once: a transaction that has read cannot wait for it.
absl::Status SqliteDatabase::Begin(Isolation /*isolation*/) {
  return Execute("BEGIN IMMEDIATE").status();
}

absl::Status SqliteDatabase::Commit() { return Execute("COMMIT").status(); }

absl::Status SqliteDatabase::Rollback() {
  return InTransaction() ? Execute("ROLLBACK").status() : absl::OkStatus();
}

bool SqliteDatabase::InTransaction() {
  return connection_ != nullptr && sqlite3_get_autocommit(connection_) == 0;
}

absl::Status SqliteDatabase::SetLockTimeout(std::chrono::milliseconds timeout) {
  return Execute(absl::StrCat("PRAGMA busy_timeout = ", timeout.count())).status();
}

absl::StatusOr<SqlResult> SqliteDatabase::Run(const std::string& sql,
                                              const std::vector<std::string>& parameters) {
  sqlite3_stmt* statement = nullptr;
  const char* rest = nullptr;
  if (connection_ == nullptr ||
      sqlite3_prepare_v2(connection_, sql.c_str(), -1, &statement, &rest) != SQLITE_OK) {
    return SqliteStatus(connection_);
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(statement,
                                                                         sqlite3_finalize);
  if (statement == nullptr || !absl::StripAsciiWhitespace(rest).empty() ||
      sqlite3_bind_parameter_count(statement) != std::ssize(parameters)) {
    return absl::InvalidArgumentError("SQLite: give one statement, with a `?` for each parameter");
  }
  for (int index = 0; const std::string& parameter : parameters) {
    if (sqlite3_bind_text64(statement, ++index, parameter.data(), parameter.size(), SQLITE_STATIC,
                            SQLITE_UTF8) != SQLITE_OK) {
      return SqliteStatus(connection_);
    }
  }
  SqlResult result;
  for (int column = 0; column < sqlite3_column_count(statement); ++column) {
    result.columns.emplace_back(sqlite3_column_name(statement, column));
  }
  const int changes_before = sqlite3_total_changes(connection_);
  while (sqlite3_step(statement) == SQLITE_ROW) result.rows.push_back(CurrentRow(statement));
  ESCROW_RETURN_IF_ERROR(SqliteStatus(connection_));
  // Other statements leave the count of an earlier one standing.
  if (sqlite3_total_changes(connection_) != changes_before) {
    result.changed = sqlite3_changes(connection_);
  }
  return result;
}

}  // namespace escrow
