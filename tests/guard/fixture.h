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

// The broker makes no check by the clock, and waits for every answer.
class DatabaseTest : public SdkTest, public ::testing::WithParamInterface<Dialect> {
 protected:
  DatabaseTest();

  // Unless the options say otherwise: on `database`, and with all the time that a release needs.
  Guard NewGuard(Producer& owner, GuardOptions options = {}) const;

  static absl::Status Insert(Database& connection, const std::string& order);
  // Work that inserts the order and sends its name.
  static Guard::Work Place(Database& connection, const std::string& order);
  std::vector<std::string> Orders() const;
  std::vector<std::string> GuardedIds() const;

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
