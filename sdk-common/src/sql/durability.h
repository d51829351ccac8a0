// What could let a power cut undo a COMMIT, and what is done about it.
//
//               Raised for the transaction    Refused
//   PostgreSQL  synchronous_commit = off      fsync = off, an unlogged table
//   MySQL                                     a redo log or binary log that COMMIT does not sync,
//                                             a table that is not InnoDB
//   SQLite      synchronous = NORMAL or FULL  synchronous = OFF, journal_mode = OFF or MEMORY
//
// The checks are SQL expressions, so that they can ride on a statement that is sent anyway.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "escrow/database.h"

namespace escrow::sdk {

// The expressions for one table. Each gives the cause for a refusal, or else NULL or ''.
class Durability {
 public:
  // The name has been validated. Without `check`, settings are raised and nothing is refused.
  Durability(std::string table, bool check);

  // Also raises PostgreSQL's setting, until the transaction ends.
  std::string SettingsFault(Dialect dialect) const;
  // Slow, since it queries the catalog.
  std::string TableFault(Dialect dialect) const;
  // For PostgreSQL, and quick: 't' only if `TableFault` would find nothing.
  std::string IsSurelyLogged() const;

  // From the value of a fault.
  static absl::Status StatusOf(const std::optional<std::string>& fault);

 private:
  std::string table_;
  bool check_;
};

// Holds SQLite's `synchronous` at EXTRA for its lifetime. Below that, COMMIT does not sync the WAL
// (NORMAL) or the removal of the rollback journal (FULL). Does nothing in other databases.
class ScopedSqliteSync {
 public:
  explicit ScopedSqliteSync(Database& db) : db_(db) {}
  ScopedSqliteSync(const ScopedSqliteSync&) = delete;
  ScopedSqliteSync& operator=(const ScopedSqliteSync&) = delete;
  ~ScopedSqliteSync();

  // SQLite allows this, and the destructor's work, only outside a transaction.
  absl::Status Raise();

 private:
  Database& db_;
  std::vector<std::string> restoring_sql_;
};

}  // namespace escrow::sdk
