// PostgreSQL, through libpq. Link Escrow::postgres.
#pragma once

#include <libpq-fe.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "escrow/database.h"

namespace escrow {

// The result of the application's own statement, with the codes that `Database` lists.
absl::Status PostgresStatus(const PGresult* result);

class PostgresDatabase final : public Database {
 public:
  // Borrows the connection.
  explicit PostgresDatabase(PGconn* connection) : connection_(connection) {}

  // Takes the connection over, even one that failed to open. Unless it has a `tcp_user_timeout`, it
  // fails once the server's host has been silent for 30 s.
  static OpenedDatabase Adopt(PGconn* connection);

  // From a URL or "key=value" pairs, as PQconnectdb takes them. Unless they say otherwise, text is
  // UTF-8 and connecting may take 10 s.
  static OpenedDatabase Open(const std::string& conninfo);

  Dialect dialect() const override { return Dialect::kPostgres; }
  absl::Status Begin(Isolation isolation) override;
  absl::StatusOr<SqlResult> BeginWith(Isolation isolation, const std::string& sql) override;
  absl::Status Commit() override;
  absl::Status Rollback() override;
  bool InTransaction() override;
  absl::Status SetLockTimeout(std::chrono::milliseconds timeout) override;

 private:
  absl::StatusOr<SqlResult> Run(const std::string& sql,
                                const std::vector<std::string>& parameters) override;
  absl::StatusOr<SqlResult> Send(const std::string& sql,
                                 const std::vector<std::string>& parameters);
  absl::Status SendScript(const std::string& statements);
  absl::Status StatusOf(const PGresult* result) const;

  PGconn* connection_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> owned_{nullptr, PQfinish};
  // The statement that sets the lock time-out for one transaction. Empty without a time-out.
  std::string set_lock_timeout_;
};

template <>
struct AdapterOf<PGconn> {
  using Type = PostgresDatabase;
};

}  // namespace escrow
