#include "escrow/postgres.h"

#include <array>
#include <cstdlib>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/drivers/keepalive.h"
#include "sdk-common/src/drivers/postgres_statements.h"
#include "sdk-common/src/drivers/statement.h"

namespace escrow {
namespace {

using PostgresResult = std::unique_ptr<PGresult, decltype(&PQclear)>;

constexpr Oid kByteaType = 17;

absl::Status PostgresError(absl::StatusCode code, const char* text) {
  return {code, absl::StrCat("PostgreSQL: ", absl::StripAsciiWhitespace(text))};
}

absl::Status ConnectionStatus(const PGconn* connection) {
  if (PQstatus(connection) == CONNECTION_OK) return absl::OkStatus();
  return PostgresError(absl::StatusCode::kUnavailable, PQerrorMessage(connection));
}

absl::StatusCode CodeOfSqlState(std::string_view state) {
  if (state == "40001" || state == "40P01") return absl::StatusCode::kAborted;
  if (state == "23505") return absl::StatusCode::kAlreadyExists;
  if (state.starts_with("23") || state == "25P02") return absl::StatusCode::kFailedPrecondition;
  if (state == "55P03") return absl::StatusCode::kDeadlineExceeded;
  if (state == "42P01") return absl::StatusCode::kNotFound;
  if (state == "42501") return absl::StatusCode::kPermissionDenied;
  if (state.starts_with("08") || state.starts_with("57P")) return absl::StatusCode::kUnavailable;
  return absl::StatusCode::kUnknown;
}

std::optional<std::string> ValueAt(const PGresult* result, int row, int column) {
  if (PQgetisnull(result, row, column) != 0) return std::nullopt;
  const char* text = PQgetvalue(result, row, column);
  if (PQftype(result, column) != kByteaType) return text;
  std::size_t size = 0;
  const std::unique_ptr<unsigned char, decltype(&PQfreemem)> bytes(
      PQunescapeBytea(reinterpret_cast<const unsigned char*>(text), &size), PQfreemem);
  return std::string(reinterpret_cast<const char*>(bytes.get()), size);
}

SqlResult CopyOf(PGresult* result) {
  SqlResult copy{.changed = std::strtoull(PQcmdTuples(result), nullptr, 10)};
  if (std::string_view(PQcmdStatus(result)).starts_with("SELECT")) copy.changed = 0;
  const int columns = PQnfields(result);
  for (int column = 0; column < columns; ++column)
    copy.columns.emplace_back(PQfname(result, column));
  for (int row = 0; row < PQntuples(result); ++row) {
    SqlResult::Row& values = copy.rows.emplace_back();
    for (int column = 0; column < columns; ++column) values.push_back(ValueAt(result, row, column));
  }
  return copy;
}

bool BeginsTransaction(absl::string_view sql) {
  sql = absl::StripLeadingAsciiWhitespace(sql);
  return absl::StartsWithIgnoreCase(sql, "BEGIN") || absl::StartsWithIgnoreCase(sql, "START");
}

}  // namespace

absl::Status PostgresStatus(const PGresult* result) {
  const ExecStatusType type = PQresultStatus(result);
  if (type != PGRES_FATAL_ERROR && type != PGRES_BAD_RESPONSE) return absl::OkStatus();
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  // Only the server's errors have a state.
  if (state == nullptr) {
    return PostgresError(absl::StatusCode::kUnavailable,
                         result == nullptr ? "no connection" : PQresultErrorMessage(result));
  }
  return PostgresError(CodeOfSqlState(state), PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
}

OpenedDatabase PostgresDatabase::Adopt(PGconn* connection) {
  auto database = std::make_unique<PostgresDatabase>(connection);
  database->owned_.reset(connection);
  ESCROW_RETURN_IF_ERROR(ConnectionStatus(connection));
  sdk::EnableKeepalive(PQsocket(connection));
  return database;
}

OpenedDatabase PostgresDatabase::Open(const std::string& conninfo) {
  // libpq's own complaint would quote the password.
  PQconninfoOption* parsed = PQconninfoParse(conninfo.c_str(), nullptr);
  if (parsed == nullptr) {
    return PostgresError(absl::StatusCode::kInvalidArgument,
                         "the address is malformed; write "
                         "postgresql://USER[:PASSWORD]@HOST[:PORT]/DATABASE");
  }
  PQconninfoFree(parsed);
  const std::array<const char*, 4> keys = {"connect_timeout", "client_encoding", "dbname", nullptr};
  const std::array<const char*, 4> values = {"10", "UTF8", conninfo.c_str(), nullptr};
  PGconn* connection = PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1);
  PQsetNoticeProcessor(connection, [](void*, const char*) {}, nullptr);
  return Adopt(connection);
}

absl::Status PostgresDatabase::Begin(Isolation isolation) {
  return SendScript(
      absl::StrCat("BEGIN ", sdk::IsolationClause(isolation), "; ", set_lock_timeout_));
}

absl::StatusOr<SqlResult> PostgresDatabase::BeginWith(Isolation isolation, const std::string& sql) {
  const auto begin_with = [&](const std::string& statement) {
    const std::string script = absl::StrCat("BEGIN ", sdk::IsolationClause(isolation), "; ",
                                            set_lock_timeout_, "; ", statement);
    return PostgresResult(PQexec(connection_, script.c_str()), PQclear);
  };
  ESCROW_ASSIGN_OR_RETURN(const std::string name,
                          sdk::PostgresStatements::NameOf(connection_, sql));
  PostgresResult result = begin_with(name.empty() ? sql : "EXECUTE " + name);
  // So a DISCARD ALL between transactions is found while there is no work to lose.
  if (!name.empty() && sdk::PostgresStatements::NoticeLoss(connection_, result.get())) {
    ESCROW_RETURN_IF_ERROR(Rollback());
    result = begin_with(sql);
  }
  ESCROW_RETURN_IF_ERROR(StatusOf(result.get()));
  return CopyOf(result.get());
}

absl::Status PostgresDatabase::Commit() {
  if (PQtransactionStatus(connection_) == PQTRANS_IDLE) {
    return PostgresError(absl::StatusCode::kUnknown, "there is no transaction to commit");
  }
  const PostgresResult result(PQexec(connection_, "COMMIT"), PQclear);
  ESCROW_RETURN_IF_ERROR(StatusOf(result.get()));
  if (std::string_view(PQcmdStatus(result.get())) == "COMMIT") return absl::OkStatus();
  return PostgresError(absl::StatusCode::kFailedPrecondition,
                       "COMMIT rolled back, since a statement of the transaction had failed");
}

absl::Status PostgresDatabase::Rollback() {
  if (PQtransactionStatus(connection_) == PQTRANS_IDLE) return absl::OkStatus();
  return SendScript("ROLLBACK");
}

bool PostgresDatabase::InTransaction() {
  const PGTransactionStatusType state = PQtransactionStatus(connection_);
  return state != PQTRANS_IDLE && state != PQTRANS_UNKNOWN;
}

absl::Status PostgresDatabase::SetLockTimeout(std::chrono::milliseconds timeout) {
  set_lock_timeout_ = absl::StrCat("SET LOCAL lock_timeout = ", timeout.count());
  return InTransaction() ? SendScript(set_lock_timeout_) : absl::OkStatus();
}

// A lock time-out lasts for one transaction, so a statement outside any is given its own.
absl::StatusOr<SqlResult> PostgresDatabase::Run(const std::string& sql,
                                                const std::vector<std::string>& parameters) {
  if (set_lock_timeout_.empty() || InTransaction()) return Send(sql, parameters);
  if (BeginsTransaction(sql)) {
    ESCROW_ASSIGN_OR_RETURN(SqlResult begun, Send(sql, parameters));
    ESCROW_RETURN_IF_ERROR(SendScript(set_lock_timeout_));
    return begun;
  }
  const absl::Status begun = Begin(Isolation::kDefault);
  absl::StatusOr<SqlResult> result = begun.ok() ? Send(sql, parameters) : begun;
  if (!result.ok()) {
    Rollback().IgnoreError();
  } else if (InTransaction()) {
    ESCROW_RETURN_IF_ERROR(Commit());
  }
  return result;
}

absl::Status PostgresDatabase::SendScript(const std::string& statements) {
  const PostgresResult result(PQexec(connection_, statements.c_str()), PQclear);
  return StatusOf(result.get());
}

absl::StatusOr<SqlResult> PostgresDatabase::Send(const std::string& sql,
                                                 const std::vector<std::string>& parameters) {
  ESCROW_ASSIGN_OR_RETURN(const std::string numbered,
                          sdk::FillPlaceholders(sql, parameters.size(), [](std::size_t index) {
                            return absl::StrCat("$", index + 1);
                          }));
  std::vector<const char*> values;
  for (const std::string& parameter : parameters) {
    if (parameter.find('\0') != std::string::npos) {
      return PostgresError(absl::StatusCode::kInvalidArgument, "text cannot hold a zero byte");
    }
    values.push_back(parameter.c_str());
  }
  ESCROW_ASSIGN_OR_RETURN(const std::string name,
                          sdk::PostgresStatements::NameOf(connection_, numbered));
  const int count = static_cast<int>(values.size());
  const PostgresResult result(
      name.empty()
          ? PQexecParams(connection_, numbered.c_str(), count, nullptr, values.data(), nullptr,
                         nullptr, 0)
          : PQexecPrepared(connection_, name.c_str(), count, values.data(), nullptr, nullptr, 0),
      PQclear);
  if (!name.empty() && sdk::PostgresStatements::NoticeLoss(connection_, result.get())) {
    return PostgresError(absl::StatusCode::kAborted,
                         "a prepared statement of the guard was deallocated; try again");
  }
  ESCROW_RETURN_IF_ERROR(StatusOf(result.get()));
  return CopyOf(result.get());
}

absl::Status PostgresDatabase::StatusOf(const PGresult* result) const {
  ESCROW_RETURN_IF_ERROR(ConnectionStatus(connection_));
  return PostgresStatus(result);
}

}  // namespace escrow
