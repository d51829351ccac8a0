#include "sdk-common/src/sql/key_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "common/status_macros.h"
#include "sdk-common/src/drivers/statement.h"
#include "sdk-common/src/failure.h"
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

std::string IsOneOf(absl::string_view column, std::size_t count) {
  return absl::StrCat(column, " IN (", Repeated("?", count, ", "), ")");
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

absl::Status KeyTable::Create(Database& db) const { return Create(db, DefinitionIn(db.dialect())); }

absl::Status KeyTable::Create(Database& db, absl::string_view definition) const {
  if (db.InTransaction()) {
    return Failure(ErrorKind::kInvalidArgument,
                   "the connection is in a transaction; make the table before it begins");
  }
  const std::string sql = absl::StrCat("CREATE TABLE IF NOT EXISTS $0 ", definition);
  // PostgreSQL fails one of two that make the table at the same moment.
  if (!Execute(db, sql).ok()) ESCROW_RETURN_IF_ERROR(Execute(db, sql).status());
  return CheckDurability(db);
}

absl::Status KeyTable::CheckDurability(Database& db) const {
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult faults,
      Execute(db, absl::StrCat("SELECT ", durability_.SettingsFault(db.dialect()), ", ",
                               durability_.TableFault(db.dialect()))));
  ESCROW_RETURN_IF_ERROR(Durability::StatusOf(faults.rows.at(0).at(0)));
  return Durability::StatusOf(faults.rows.at(0).at(1));
}

absl::StatusOr<bool> KeyTable::Insert(Database& db, const std::string& key,
                                      std::int64_t at_least_ms) const {
  const std::string insert = "INSERT INTO $0 (id, at_ms) VALUES (?, ?)";
  const std::vector<std::string> values = {
      key, absl::StrCat(std::max(at_least_ms, UnixMillis(std::chrono::system_clock::now())))};
  if (db.dialect() == Dialect::kPostgres) {
    // This only locks a taken key's row, which is a write to the WAL.
    ESCROW_ASSIGN_OR_RETURN(
        const SqlResult inserted,
        Execute(db,
                absl::StrCat(insert, " ON CONFLICT (id) DO UPDATE SET at_ms = 0 WHERE false",
                             " RETURNING ", durability_.IsSurelyLogged()),
                values));
    if (inserted.rows.empty()) return false;
    if (inserted.rows[0].at(0) != "t") ESCROW_RETURN_IF_ERROR(CheckDurability(db));
    return true;
  }
  // The other two write only a row that changes.
  if (db.dialect() == Dialect::kMySql) {
    ESCROW_ASSIGN_OR_RETURN(
        const SqlResult written,
        Execute(db, insert + " ON DUPLICATE KEY UPDATE at_ms = at_ms + 1", values));
    return written.changed == 1;  // An update counts as 2.
  }
  absl::Status inserted = Execute(db, insert, values).status();
  if (inserted.ok()) return true;
  if (!absl::IsAlreadyExists(inserted)) return inserted;
  ESCROW_RETURN_IF_ERROR(
      Execute(db, "UPDATE $0 SET at_ms = at_ms + 1 WHERE id = ?", {key}).status());
  return false;
}

absl::StatusOr<KeyTable::Keys> KeyTable::Missing(Database& db, const Keys& keys,
                                                 Rider* rider) const {
  const bool is_postgres = db.dialect() == Dialect::kPostgres;
  // Under SERIALIZABLE a SELECT would lock PostgreSQL's index pages, and so fail unrelated
  // transactions. With IN, MySQL may scan a small table.
  const std::string look_up =
      is_postgres
          ? absl::StrCat(
                "WITH missing AS (INSERT INTO $0 (id, at_ms) VALUES ",
                Repeated("(?, 0)", keys.size(), ", "),
                " ON CONFLICT (id) DO NOTHING RETURNING id) SELECT id, NULL, NULL FROM missing")
          : Repeated("SELECT id, NULL, NULL FROM $0 WHERE id = ?", keys.size(), " UNION ALL ");
  const bool has_rider = rider != nullptr && !rider->sql.empty();
  Keys parameters = keys;
  if (has_rider)
    parameters.insert(parameters.end(), rider->parameters.begin(), rider->parameters.end());
  ESCROW_ASSIGN_OR_RETURN(const SqlResult result,
                          Execute(db,
                                  absl::StrCat(look_up, " UNION ALL SELECT NULL, ",
                                               durability_.SettingsFault(db.dialect()), ", ",
                                               has_rider ? rider->sql : "NULL"),
                                  parameters));
  Keys listed;
  absl::Status durable;
  for (const SqlResult::Row& row : result.rows) {
    if (row.at(0)) listed.push_back(*row[0]);
    durable.Update(Durability::StatusOf(row.at(1)));
    if (has_rider && row.at(2)) rider->value = *row[2];
  }
  if (is_postgres) ESCROW_RETURN_IF_ERROR(Delete(db, listed).status());
  ESCROW_RETURN_IF_ERROR(durable);
  if (is_postgres) return listed;
  Keys missing = keys;
  for (const std::string& key : listed) std::erase(missing, key);
  return missing;
}

absl::StatusOr<KeyTable::Insertion> KeyTable::InsertAndLookUp(Database& db, const std::string& key,
                                                              const std::string& other,
                                                              Rider& rider) const {
  Keys parameters = {key, absl::StrCat(UnixMillis(std::chrono::system_clock::now())), other};
  parameters.insert(parameters.end(), rider.parameters.begin(), rider.parameters.end());
  const std::string sql = absl::StrCat(
      rider.sql.empty() ? kRunsOften : "",
      "INSERT INTO $0 (id, at_ms) VALUES (?, ?), (?, 0) ON CONFLICT (id) DO NOTHING "
      "RETURNING id, txid_current(), ",
      durability_.IsSurelyLogged(), ", ", durability_.SettingsFault(Dialect::kPostgres),
      rider.sql.empty() ? "" : ", ", rider.sql);
  ESCROW_ASSIGN_OR_RETURN(const SqlResult inserted, Execute(db, sql, parameters));
  Insertion insertion;
  for (const SqlResult::Row& row : inserted.rows) {
    if (row.at(0) == other) {
      insertion.has_other = false;
      ESCROW_RETURN_IF_ERROR(Delete(db, {other}).status());
      continue;
    }
    insertion.is_new = true;
    insertion.xid = row.at(1).value_or("");
    if (row.at(2) != "t") ESCROW_RETURN_IF_ERROR(CheckDurability(db));
    ESCROW_RETURN_IF_ERROR(Durability::StatusOf(row.at(3)));
    if (!rider.sql.empty()) rider.value = row.at(4).value_or("");
  }
  return insertion;
}

absl::StatusOr<std::vector<KeyTable::Row>> KeyTable::Select(
    Database& db, absl::string_view where, const std::vector<std::string>& parameters) const {
  const char* hint = db.dialect() == Dialect::kMySql ? " FORCE INDEX (PRIMARY)" : "";
  const std::string sql = absl::StrCat("SELECT id, at_ms FROM $0", hint, " WHERE ", where);
  ESCROW_ASSIGN_OR_RETURN(const SqlResult result, Execute(db, sql, parameters));
  std::vector<Row> rows;
  for (const SqlResult::Row& values : result.rows) {
    Row& row = rows.emplace_back(Row{.key = values.at(0).value_or("")});
    if (!absl::SimpleAtoi(values.at(1).value_or(""), &row.at_ms)) {
      return absl::FailedPreconditionError(absl::StrCat("at_ms in ", name_, " is not an integer"));
    }
  }
  return rows;
}

absl::StatusOr<std::vector<KeyTable::Row>> KeyTable::TryLock(Database& db, const Keys& keys) const {
  if (keys.empty()) return std::vector<Row>();
  // SQLite's transaction has the whole file locked.
  const char* lock = db.dialect() == Dialect::kSqlite ? "" : " FOR UPDATE SKIP LOCKED";
  return Select(db, IsOneOf("id", keys.size()) + lock, keys);
}

absl::Status KeyTable::Renew(Database& db, const Keys& keys) const {
  const std::int64_t now_ms = UnixMillis(std::chrono::system_clock::now());
  const char* if_taken = db.dialect() == Dialect::kMySql ? " ON DUPLICATE KEY UPDATE"
                                                         : " ON CONFLICT (id) DO UPDATE SET";
  const std::string rows = Repeated(absl::StrCat("(?, ", now_ms, ")"), keys.size(), ", ");
  return Execute(db,
                 absl::StrCat("INSERT INTO $0 (id, at_ms) VALUES ", rows, if_taken,
                              " at_ms = ", now_ms),
                 keys)
      .status();
}

absl::StatusOr<std::uint64_t> KeyTable::Delete(Database& db, const Keys& keys) const {
  // Given several keys, MySQL may scan a small table whatever the index hint, and wait for the keys
  // of other transactions.
  const std::size_t batch = db.dialect() == Dialect::kMySql ? 1 : keys.size();
  std::uint64_t count = 0;
  for (auto next = keys.begin(); next != keys.end();) {
    const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(batch));
    ESCROW_ASSIGN_OR_RETURN(
        const SqlResult deleted,
        Execute(db, "DELETE FROM $0 WHERE " + IsOneOf("id", batch), Keys(first, next)));
    count += deleted.changed;
  }
  return count;
}

absl::StatusOr<SqlResult> KeyTable::Execute(Database& db, absl::string_view sql,
                                            const std::vector<std::string>& parameters) const {
  absl::StatusOr<SqlResult> result = db.Execute(absl::Substitute(sql, name_), parameters);
  if (!absl::IsNotFound(result.status())) return result;
  return absl::NotFoundError(absl::StrCat("this database has no table ", name_,
                                          "; check the connection, or have the table made with the "
                                          "guard's `create_table` or the inbox's `CreateTable`"));
}

}  // namespace escrow::sdk
