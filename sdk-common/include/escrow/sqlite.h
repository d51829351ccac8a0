// SQLite. Link Escrow::sqlite.
#pragma once

#include <sqlite3.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "escrow/database.h"

namespace escrow {

// The result of the connection's latest call, with the codes that `Database` lists. SQLite has one
// error for deadlocks and lock time-outs, which is `kAborted` here.
absl::Status SqliteStatus(sqlite3* connection);

class SqliteDatabase final : public Database {
 public:
  // Borrows the connection.
  explicit SqliteDatabase(sqlite3* connection) : connection_(connection) {}

  // Takes the connection over, even one that failed to open.
  static OpenedDatabase Adopt(sqlite3* connection);

  // Creates the file if it is missing. Statements wait up to 5 s for a lock.
  static OpenedDatabase Open(const std::string& path);

  Dialect dialect() const override { return Dialect::kSqlite; }
  absl::Status Begin(Isolation isolation) override;
  absl::Status Commit() override;
  absl::Status Rollback() override;
  bool InTransaction() override;
  absl::Status SetLockTimeout(std::chrono::milliseconds timeout) override;

 private:
  absl::StatusOr<SqlResult> Run(const std::string& sql,
                                const std::vector<std::string>& parameters) override;

  sqlite3* connection_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> owned_{nullptr, sqlite3_close_v2};
};

template <>
struct AdapterOf<sqlite3> {
  using Type = SqliteDatabase;
};

}  // namespace escrow
