#include "sdk-common/src/sql/durability.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "common/status_macros.h"

namespace escrow::sdk {
namespace {

// Every other value waits for the local disk, and is kept.
constexpr absl::string_view kPostgresRaise =
    "left(set_config('synchronous_commit', "
    "replace(current_setting('synchronous_commit'), 'off', 'on'), true), 0)";

constexpr absl::string_view kPostgresSettings =
    "CASE current_setting('fsync') WHEN 'off' THEN 'the server has fsync = off; turn it on' END";

// With a binary log, recovery rolls back what that log lacks, unless MariaDB's mode 3 is set.
constexpr absl::string_view kMySqlSettings =
    "CASE WHEN @@innodb_flush_log_at_trx_commit NOT IN (1, 3) "
    "THEN 'the server does not sync its log; set innodb_flush_log_at_trx_commit = 1' "
    "WHEN @@log_bin AND @@sync_binlog <> 1 AND @@innodb_flush_log_at_trx_commit <> 3 "
    "THEN 'the server does not sync its binary log; set sync_binlog = 1' END";

// Raising OFF would not help: the connection's next write could ruin the file. A database in memory
// has no file, and nobody expects it to last.
constexpr absl::string_view kSqliteSettings =
    "CASE WHEN (SELECT file FROM pragma_database_list WHERE name = '$0' COLLATE NOCASE) = '' "
    "THEN NULL WHEN (SELECT synchronous FROM pragma_synchronous('$0')) = 0 "
    "THEN 'the connection has synchronous = OFF; set it to NORMAL or more' "
    "WHEN (SELECT journal_mode FROM pragma_journal_mode('$0')) IN ('off', 'memory') "
    "THEN 'the journal is not on disk; set journal_mode to WAL or DELETE' END";

constexpr absl::string_view kPostgresTable =
    "(SELECT 'the table $0 is unlogged or temporary; run ALTER TABLE $0 SET LOGGED' "
    "FROM pg_catalog.pg_class WHERE oid = '$0'::regclass AND relpersistence <> 'p')";

constexpr absl::string_view kMySqlTable =
    "(SELECT 'the table $0 is not InnoDB; run ALTER TABLE $0 ENGINE = InnoDB' "
    "FROM information_schema.TABLES "
    "WHERE TABLE_SCHEMA = $1 AND TABLE_NAME = '$2' AND ENGINE <> 'InnoDB')";

}  // namespace

Durability::Durability(std::string table, bool check) : table_(std::move(table)), check_(check) {}

std::string Durability::SettingsFault(Dialect dialect) const {
  if (dialect == Dialect::kPostgres) {
    return absl::StrCat("concat(", kPostgresRaise, ", ", check_ ? kPostgresSettings : "NULL", ")");
  }
  if (!check_) return "NULL";
  if (dialect == Dialect::kMySql) return std::string(kMySqlSettings);
  const std::size_t dot = table_.find('.');
  return absl::Substitute(kSqliteSettings,
                          dot == std::string::npos ? "main" : table_.substr(0, dot));
}

std::string Durability::TableFault(Dialect dialect) const {
  if (!check_ || dialect == Dialect::kSqlite) return "NULL";
  if (dialect == Dialect::kPostgres) return absl::Substitute(kPostgresTable, table_);
  const std::size_t dot = table_.find('.');
  if (dot == std::string::npos) return absl::Substitute(kMySqlTable, table_, "DATABASE()", table_);
  return absl::Substitute(kMySqlTable, table_, "'" + table_.substr(0, dot) + "'",
                          table_.substr(dot + 1));
}

// Only a table that is written to the WAL can be published. This needs no plan, unlike a subquery.
std::string Durability::IsSurelyLogged() const {
  return check_ ? absl::StrCat("pg_relation_is_publishable('", table_, "')") : "true";
}

absl::Status Durability::StatusOf(const std::optional<std::string>& fault) {
  if (!fault || fault->empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("a power cut could undo this database's commits: " + *fault);
}

ScopedSqliteSync::~ScopedSqliteSync() {
  for (const std::string& sql : restoring_sql_) db_.Execute(sql).IgnoreError();
}

absl::Status ScopedSqliteSync::Raise() {
  if (db_.dialect() != Dialect::kSqlite) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(const SqlResult attached, db_.Execute("PRAGMA database_list"));
  for (const SqlResult::Row& schema : attached.rows) {
    const std::string name = absl::StrReplaceAll(schema.at(1).value_or(""), {{"\"", "\"\""}});
    const std::string pragma = absl::StrCat("PRAGMA \"", name, "\".synchronous");
    ESCROW_ASSIGN_OR_RETURN(const SqlResult found, db_.Execute(pragma));
    const std::string level = found.rows.at(0).at(0).value_or("");
    if (level != "1" && level != "2") continue;
    ESCROW_RETURN_IF_ERROR(db_.Execute(pragma + " = EXTRA").status());
    restoring_sql_.push_back(absl::StrCat(pragma, " = ", level));
  }
  return absl::OkStatus();
}

}  // namespace escrow::sdk
