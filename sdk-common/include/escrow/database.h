// The one interface through which the guard and the inbox speak to a database. escrow/postgres.h,
// escrow/mysql.h and escrow/sqlite.h implement it on each client library's own connection.
#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace escrow {

enum class Dialect : std::uint8_t { kPostgres, kMySql, kSqlite };

// `kDefault` is the connection's own setting. SQLite is always serializable.
enum class Isolation : std::uint8_t {
  kDefault,
  kReadUncommitted,
  kReadCommitted,
  kRepeatableRead,
  kSerializable,
};

struct SqlResult {
  // Each value as text, or as its bytes if the column is binary. NULL is `std::nullopt`.
  using Row = std::vector<std::optional<std::string>>;

  std::vector<std::string> columns;
  std::vector<Row> rows;
  // How many rows an INSERT, UPDATE or DELETE changed.
  std::uint64_t changed = 0;
};

// One connection, for one thread at a time. The code of an error says what happened:
//
//   kAborted             a deadlock or a serialization failure: run the transaction again
//   kAlreadyExists       a duplicate key
//   kFailedPrecondition  another constraint, or a transaction that had failed before
//   kDeadlineExceeded    a lock time-out
//   kNotFound            no such table
//   kPermissionDenied    no right to the table
//   kUnavailable         no connection
//   kUnknown             anything else
class Database {
 public:
  Database() = default;
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  virtual ~Database() = default;

  virtual Dialect dialect() const = 0;

  // Runs one statement. Each `?` outside quotes stands for the next parameter, which is text.
  absl::StatusOr<SqlResult> Execute(const std::string& sql,
                                    const std::vector<std::string>& parameters = {}) {
    return Run(sql, parameters);
  }

  virtual absl::Status Begin(Isolation isolation) = 0;
  // `Begin` and then `Execute`, which an adapter may do in one round trip. After an error, call
  // `Rollback`.
  virtual absl::StatusOr<SqlResult> BeginWith(Isolation isolation, const std::string& sql) {
    if (absl::Status begun = Begin(isolation); !begun.ok()) return begun;
    return Execute(sql);
  }
  // OK only if the transaction has committed. After an error, call `Rollback`.
  virtual absl::Status Commit() = 0;
  // OK too if no transaction is open.
  virtual absl::Status Rollback() = 0;
  virtual bool InTransaction() = 0;

  // For all later statements through this object. MySQL rounds it up to whole seconds. In
  // PostgreSQL it is set for each transaction, since a pooler may share the session with others.
  virtual absl::Status SetLockTimeout(std::chrono::milliseconds timeout) = 0;

 private:
  virtual absl::StatusOr<SqlResult> Run(const std::string& sql,
                                        const std::vector<std::string>& parameters) = 0;
};

using OpenedDatabase = absl::StatusOr<std::unique_ptr<Database>>;

// Each database's header names here, as `Type`, the class that wraps its library's connection.
template <typename Native>
struct AdapterOf;

// A connection as an argument: a `Database`, or the application's PGconn*, MYSQL* or sqlite3*.
class DatabaseRef {
 public:
  // NOLINTBEGIN(google-explicit-constructor): converting is its purpose.
  DatabaseRef(Database& database) : database_(&database) {}

  template <typename Native, typename Adapter = typename AdapterOf<Native>::Type>
  DatabaseRef(Native* connection)
      : adapter_(std::make_unique<Adapter>(connection)), database_(adapter_.get()) {}
  // NOLINTEND(google-explicit-constructor)

  Database& operator*() const { return *database_; }
  Database* operator->() const { return database_; }

 private:
  std::unique_ptr<Database> adapter_;
  Database* database_;
};

// A function that opens a new connection. It returns an `OpenedDatabase`, or a PGconn*, MYSQL* or
// sqlite3* that the caller will close.
class Connector {
 public:
  Connector() = default;

  template <std::invocable Open>
    requires(!std::same_as<Open, Connector>)
  Connector(Open open)  // NOLINT(google-explicit-constructor): as std::function's.
      : open_([open = std::move(open)]() -> OpenedDatabase {
          using Result = std::invoke_result_t<Open>;
          if constexpr (std::is_pointer_v<Result>) {
            return AdapterOf<std::remove_pointer_t<Result>>::Type::Adopt(open());
          } else {
            return open();
          }
        }) {}

  explicit operator bool() const { return open_ != nullptr; }
  OpenedDatabase operator()() const { return open_(); }

 private:
  std::function<OpenedDatabase()> open_;
};

}  // namespace escrow
