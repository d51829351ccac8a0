// A connection to PostgreSQL through libpq, with prepared statements and binary values.
#pragma once

#include <libpq-fe.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace escrow::bench {

// A `bigint` as PostgreSQL sends and takes it.
std::string BigintBytes(std::int64_t value);
// Reads the first eight bytes.
std::int64_t BigintOf(std::string_view bytes);

class SqlRows {
 public:
  explicit SqlRows(PGresult* result) : result_(result, PQclear) {}

  const PGresult* get() const { return result_.get(); }
  int size() const { return PQntuples(get()); }
  std::string_view Bytes(int row, int column) const;
  std::int64_t Bigint(int row, int column) const { return BigintOf(Bytes(row, column)); }

 private:
  std::unique_ptr<PGresult, decltype(&PQclear)> result_;
};

// For one thread at a time.
class SqlLink {
 public:
  using Values = std::initializer_list<std::string_view>;

  static absl::StatusOr<SqlLink> Open(const std::string& connection_string);

  PGconn* get() { return connection_.get(); }

  // Any number of statements, whose rows are dropped.
  absl::Status Script(const char* sql);
  absl::StatusOr<SqlRows> Query(const char* sql);
  absl::Status Prepare(const char* name, const char* sql);
  absl::StatusOr<SqlRows> Execute(const char* name, Values values);
  // Sends the prepared statement and COMMIT together, in one round trip.
  absl::Status ExecuteAndCommit(const char* name, Values values);

 private:
  explicit SqlLink(PGconn* connection) : connection_(connection, PQfinish) {}

  absl::Status Failure() const;

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

}  // namespace escrow::bench
