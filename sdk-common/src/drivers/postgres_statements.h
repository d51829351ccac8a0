// The statements that are prepared on one libpq connection. It lasts as long as the connection,
// which may be the application's.
//
// Nothing is prepared behind a pooler, which may give the session to others, or once the
// application has dropped the session's statements.
#pragma once

#include <libpq-events.h>

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace escrow::sdk {

class PostgresStatements {
 public:
  // Counts a use of `sql`, and gives the name to run it by. Empty if it is to be sent as text,
  // as is any statement that does not begin with `kRunsOften`.
  static absl::StatusOr<std::string> NameOf(PGconn* connection, const std::string& sql);

  // Whether `result` says that the statement is gone. If so, `NameOf` gives no more names.
  static bool NoticeLoss(PGconn* connection, const PGresult* result);

 private:
  enum class Session : std::uint8_t { kUntested, kOwn, kShared };

  struct Statement {
    std::uint64_t uses = 0;
    std::string name;
  };

  static PostgresStatements* Of(PGconn* connection);
  static int OnEvent(PGEventId event, void* details, void* unused);

  Session session_ = Session::kUntested;
  std::map<std::string, Statement> by_sql_;
};

}  // namespace escrow::sdk
