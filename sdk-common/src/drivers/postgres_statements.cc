#include "sdk-common/src/drivers/postgres_statements.h"

#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "escrow/postgres.h"
#include "sdk-common/src/drivers/statement.h"

namespace escrow::sdk {
namespace {

// Preparing takes round trips, which a short-lived connection would not win back.
constexpr std::uint64_t kUsesAsText = 4;
constexpr std::size_t kMaxStatements = 32;

}  // namespace

absl::StatusOr<std::string> PostgresStatements::NameOf(PGconn* connection, const std::string& sql) {
  if (!sql.starts_with(kRunsOften)) return "";
  PostgresStatements* known = Of(connection);
  if (known == nullptr || known->session_ == Session::kShared) return "";
  if (known->by_sql_.size() == kMaxStatements && !known->by_sql_.contains(sql)) return "";
  Statement& statement = known->by_sql_[sql];
  if (!statement.name.empty() || ++statement.uses <= kUsesAsText) return statement.name;

  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;
  if (known->session_ == Session::kUntested) {
    // A pooler greets its clients with process ids of its own making.
    const Result pid(PQexec(connection, "SELECT pg_backend_pid()"), PQclear);
    ESCROW_RETURN_IF_ERROR(PostgresStatus(pid.get()));
    const bool is_own = PQntuples(pid.get()) == 1 &&
                        PQgetvalue(pid.get(), 0, 0) == absl::StrCat(PQbackendPID(connection));
    known->session_ = is_own ? Session::kOwn : Session::kShared;
    if (!is_own) return "";
  }
  // The address keeps two copies of this library apart.
  std::string name = absl::StrCat("escrow_", absl::Hex(&statement));
  const Result prepared(PQprepare(connection, name.c_str(), sql.c_str(), 0, nullptr), PQclear);
  ESCROW_RETURN_IF_ERROR(PostgresStatus(prepared.get()));
  statement.name = std::move(name);
  return statement.name;
}

bool PostgresStatements::NoticeLoss(PGconn* connection, const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  if (state == nullptr || std::string_view(state) != "26000") return false;
  if (PostgresStatements* known = Of(connection)) known->session_ = Session::kShared;
  return true;
}

PostgresStatements* PostgresStatements::Of(PGconn* connection) {
  if (PQinstanceData(connection, OnEvent) == nullptr) {
    PQregisterEventProc(connection, OnEvent, "escrow", nullptr);
  }
  return static_cast<PostgresStatements*>(PQinstanceData(connection, OnEvent));
}

int PostgresStatements::OnEvent(PGEventId event, void* details, void* /*unused*/) {
  if (event == PGEVT_REGISTER) {
    PQsetInstanceData(static_cast<PGEventRegister*>(details)->conn, OnEvent,
                      std::make_unique<PostgresStatements>().release());
  } else if (event == PGEVT_CONNRESET) {
    *Of(static_cast<PGEventConnReset*>(details)->conn) = {};
  } else if (event == PGEVT_CONNDESTROY) {
    const std::unique_ptr<PostgresStatements> ended(
        Of(static_cast<PGEventConnDestroy*>(details)->conn));
  }
  return 1;
}

}  // namespace escrow::sdk
