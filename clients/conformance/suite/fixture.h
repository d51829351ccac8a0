// What every case has: both adapters, a broker, an empty database, and names of its own.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "clients/conformance/suite/inspector.h"
#include "clients/conformance/suite/instance.h"
#include "clients/conformance/suite/settings.h"
#include "tests/support/broker_process.h"

namespace escrow::conformance {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAre;
using ::testing::UnorderedElementsAreArray;

MATCHER(IsOk, "") { return arg.ok(); }
MATCHER(IsUnknown, "") { return arg.outcome() == "unknown"; }
MATCHER(IsNotDone, "") { return arg.outcome() == "not_done" && !arg.error().empty(); }
MATCHER_P(IsNotDoneFor, cause, "") {
  return arg.outcome() == "not_done" &&
         absl::StrContains(absl::AsciiStrToLower(arg.error()), cause);
}

// The library under test, and the one that shares its producer group and its tables.
Adapter& Subject();
Adapter& Peer();

// Those of the dialects that both support.
std::vector<Dialect> Supported(std::vector<Dialect> dialects);

// Stops the adapters and the broker, after the last case.
void StopShared();

// For what depends on a time-out: runs `attempt` with ever longer ones, until it succeeds.
[[nodiscard]] bool AtSomePace(const std::function<bool(std::int64_t timeout_ms)>& attempt);

// Where a guarded transaction can be stopped from outside.
enum class Step {
  kWork,
  kPrepareSent,
  // The broker has the half, and its reply is on the way.
  kPrepared,
  // The database has not got the COMMIT yet. Not for SQLite.
  kCommitSent,
  // The broker has not got the decision yet.
  kCommitted,
  kDecided,
};

struct Stalled {
  Call call;
  // From `kPrepared` on.
  std::string id;
};

class Conformance : public ::testing::Test {
 protected:
  explicit Conformance(Dialect which = Dialect::kPostgres);
  void SetUp() override;
  void TearDown() override;

  // The broker checks nothing for an hour, unless a producer's stream ends.
  static testing::BrokerProcess& broker();
  // Kills it if it runs, and starts it with these flags for the rest of the case.
  void RestartBroker(const Texts& flags = {}, const ConnectionOptions& connection = {});
  // The same, with all that it knew forgotten.
  void WipeBroker();

  Instance& NewInstance(Adapter& adapter = Subject());
  Instance& Open(const Json& changes = {}, Adapter& adapter = Subject());
  Instance& OpenWithoutGuard(const Json& changes = {});
  // It starts while its link to the broker is severed, so it writes to the outbox.
  Instance& OpenAway(const Json& changes = {}, Adapter& adapter = Subject());
  Call Subscribe(const Json& changes = {}, Adapter& adapter = Subject());
  static Json GuardWith(const Json& options) { return {{"guard", options}}; }
  void BreakBrokerLinks();

  Json InboxCommand(const std::string& op) const;
  // Runs the steps in the inbox, in the adapter that holds the delivery.
  Call Handle(const Hold& delivery, const Steps& steps, const Json& changes = {}) const;

  // A message with the label as its body, a row of the table `orders`, and the work that does both.
  Json Order(const std::string& label, const std::string& ordering_key = "") const;
  static Json Record(const std::string& label);
  Steps Place(const std::string& label, const std::string& ordering_key = "") const;
  Json Elsewhere() const { return With(Order(""), {{"topic", "elsewhere"}}); }
  // Eight different ones, with bodies of that size.
  std::vector<Json> Series(std::size_t size) const;
  // Messages with every field, and with text and bytes that need care.
  std::vector<Json> OddMessages() const;
  // Sends past the library.
  std::string Publish(const std::vector<Json>& messages);

  // A round trip, after which it is connected and no registration is under way.
  void WarmUp(Instance& instance) const;
  // Places an order, and leaves it at the step, with the instance's links as that takes.
  Stalled Stall(Instance& instance, Step step, const std::string& label);
  // Places an order in a new instance, which gives up on its prepare while the broker has the half.
  Call LoseReplyToPrepare(const std::string& label, Adapter& adapter = Subject());
  // Prepares a half past the library, as if its transaction had committed or rolled back.
  std::string LeaveHalf(const std::string& label, bool committed);
  // Both give its state after the first answer to a check. The first asks for that check.
  v1::TransactionState Check(const std::string& id);
  v1::TransactionState AwaitAnswer(const std::string& id);

  // Gives the first column. NULL reads "NULL".
  Texts Query(const std::string& sql, const Texts& parameters = {});
  std::int64_t Number(const std::string& sql, const Texts& parameters = {});
  Texts Orders() { return Query("SELECT label FROM orders ORDER BY label"); }
  bool HasOrder(const std::string& label);
  std::string DatabaseId();
  std::int64_t OutboxRows() { return Number("SELECT COUNT(*) FROM escrow_guard_outbox"); }
  bool OutboxWasUsed();
  // Until the instance's figures are those of the table.
  void AwaitBacklog(Instance& instance);
  // Until some session of the database server waits for a lock.
  void AwaitLockWait();

  // What the topic holds now.
  Texts Bodies();
  std::vector<Json> Messages();
  // What it holds once nothing is in the outbox or undecided. The second has the broker check back.
  Texts Delivered();
  Texts DeliveredAfterChecks();
  void AwaitBodies(std::size_t count);
  void AwaitAcks();

  const Dialect dialect;
  std::shared_ptr<testing::TestDatabase> database;
  std::unique_ptr<Database> db;
  std::optional<Inspector> inspector;
  std::string topic;
  // Of producers and of consumers.
  std::string group;

 private:
  // Gives the id of an undecided transaction that is none of these.
  std::string AwaitPrepare(const Texts& others);

  std::list<Instance> instances_;
};

class OnDatabase : public Conformance, public ::testing::WithParamInterface<Dialect> {
 protected:
  OnDatabase() : Conformance(GetParam()) {}
};

}  // namespace escrow::conformance

// A case is run on more than PostgreSQL where the SQL differs. SQLite has no proxy and one writer.
#define ESCROW_CONFORM_ON(suite, ...)                                              \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(Supported({__VA_ARGS__})), \
                           ::testing::PrintToStringParamName())
#define ESCROW_CONFORM_ON_EACH_SERVER(suite) \
  ESCROW_CONFORM_ON(suite, Dialect::kPostgres, Dialect::kMySql)
#define ESCROW_CONFORM_ON_EACH_DATABASE(suite) \
  ESCROW_CONFORM_ON(suite, Dialect::kPostgres, Dialect::kMySql, Dialect::kSqlite)
