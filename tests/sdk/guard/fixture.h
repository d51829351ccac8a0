// A real broker and a real database with a table of orders, once for each kind of database.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "escrow/database_url.h"
#include "escrow/guard.h"
#include "tests/sdk/fixture.h"
#include "tests/support/database_server.h"

#define ESCROW_TEST_ON(suite, ...)                                  \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values(__VA_ARGS__), \
                           ::testing::PrintToStringParamName())
#define ESCROW_TEST_ON_EACH_DATABASE(suite) \
  ESCROW_TEST_ON(suite, Dialect::kPostgres, Dialect::kMySql, Dialect::kSqlite)

namespace escrow::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

MATCHER(IsCommitted, "") {
  *result_listener << arg.status;
  return arg.committed() && arg.status.ok();
}

MATCHER_P(IsNotDone, text, "") {
  *result_listener << arg.status;
  return arg.kind == Outcome::Kind::kNotDone &&
         arg.status.message().find(text) != std::string::npos;
}

MATCHER_P(IsUnknown, text, "") {
  *result_listener << arg.status;
  return arg.kind == Outcome::Kind::kUnknown && IsOutcomeUnknown(arg.status) &&
         arg.status.message().find(text) != std::string::npos;
}

// Puts a server's setting back, since the next test shares the server.
class ScopedSetting {
 public:
  using Statements = std::vector<std::string>;

  ScopedSetting(std::unique_ptr<Database> db, const Statements& set, Statements reset)
      : db_(std::move(db)), reset_(std::move(reset)) {
    Execute(set);
  }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting() { Execute(reset_); }

 private:
  void Execute(const Statements& statements) const {
    for (const std::string& sql : statements) EXPECT_THAT(db_->Execute(sql), Succeeds());
  }

  std::unique_ptr<Database> db_;
  Statements reset_;
};

// The first value of a statement's result.
inline std::string ValueOf(Database& db, const std::string& sql) {
  return db.Execute(sql).value().rows.at(0).at(0).value_or("NULL");
}

// The broker makes no check by the clock, and waits for every answer.
class DatabaseTest : public SdkTest, public ::testing::WithParamInterface<Dialect> {
 protected:
  DatabaseTest();

  // Unless the options say otherwise: on `database`, and with all the time that the broker needs.
  Guard NewGuard(Producer& owner, GuardOptions options = {}) const;

  static absl::Status Insert(Database& connection, const std::string& order);
  // Work that inserts the order and sends its name.
  static Guard::Work Place(Database& connection, const std::string& order);
  std::vector<std::string> Orders() const;
  std::vector<std::string> GuardedIds() const;

  // Adds the keys PREFIX1000, PREFIX1001 and so on to the guard's or the inbox's table.
  void AddKeys(const std::string& table, const std::string& prefix, int count,
               std::int64_t at_ms) const;
  int CountKeys(const std::string& table, const std::string& prefix) const;

  // A message of the topic "orders".
  static Delivery Released(const std::string& id,
                           std::chrono::system_clock::time_point released_at);

  // Leaves a transaction pending at the broker that the database has ended. Gives its id.
  std::string LeaveUnsettled(Guard& through, const std::string& order, bool commit) const;

  void CheckNow(const std::string& id) const;
  [[nodiscard]] bool WaitForBodies(const std::vector<std::string>& bodies) const;

  TestDatabase database{GetParam()};
  std::unique_ptr<Database> db = database.Connect();
};

class GuardedTest : public DatabaseTest {
 protected:
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer);
};

}  // namespace escrow::testing
