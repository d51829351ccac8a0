// The Java library in real JVMs: under Bitronix with PostgreSQL, and called directly by JUnit.
#include <array>
#include <csignal>
#include <ostream>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/sdk/fixture.h"
#include "tests/support/database_server.h"

namespace escrow::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Words = std::vector<std::string>;

// The options make a short-lived JVM start sooner.
Words Java(const Words& arguments) {
  Words command = {
      ESCROW_JAVA,    "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp",
      ESCROW_TEST_JAR};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

class JavaSuite : public SdkTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(JavaSuite, Passes) {
  const Process junit(Java({"-Descrow.broker=" + broker.address(), "org.junit.runner.JUnitCore",
                            std::string("escrow.") + GetParam()}));
  EXPECT_EQ(junit.Wait(3 * kPatience), 0) << junit.out() << junit.err();
}

INSTANTIATE_TEST_SUITE_P(, JavaSuite,
                         ::testing::Values("ClientTest", "GuardTest", "xa.ResourceTest",
                                           "xa.SessionTest", "xa.FaultTest"),
                         [](const auto& suite) {
                           return absl::StrReplaceAll(suite.param, {{"xa.", "Xa"}});
                         });

class Bitronix : public SdkTest {
 protected:
  Bitronix() { EXPECT_THAT(NewProducer().Send(Order("17")), Succeeds()); }

  Words Program(const std::string& name, const Words& more = {}) const {
    Words command = Java({name, broker.address(),
                          "jdbc:postgresql://" + database.address() + "/" + database.name() +
                              "?user=postgres&sslmode=disable&gssEncMode=disable",
                          dir.path()});
    command.insert(command.end(), more.begin(), more.end());
    return command;
  }

  Words Invoices() const {
    const Page page = NewConsumer().Read("invoices").value();
    Words bodies;
    for (const Delivery& invoice : page.deliveries) bodies.push_back(invoice.body());
    return bodies;
  }

  TestDatabase database{Dialect::kPostgres};
  TempDir dir;
};

TEST_F(Bitronix, TheExampleBillsEachOrder) {
  database.Query("CREATE TABLE invoices (order_id text)");
  ASSERT_THAT(NewProducer().Send(Order("18")), Succeeds());
  const ProcessResult result = RunProcess(Program("Billing"));
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(database.Query("SELECT * FROM invoices ORDER BY 1"), ElementsAre("17", "18"));
  EXPECT_THAT(Invoices(), ElementsAre("invoice for 17", "invoice for 18"));
  EXPECT_EQ(Billing().lag(), 0);
}

TEST(JavaManual, QuotesTheExample) {
  const std::string example = ReadFile(SourcePath("clients/java/examples/Billing.java"));
  const std::string manual = ReadFile(SourcePath("docs/xa.md"));
  const Words parts = absl::StrSplit(manual, "```java\n");
  ASSERT_GT(parts.size(), 1);
  for (const std::string& part : std::span(parts).subspan(1)) {
    const Words lines = absl::StrSplit(part.substr(0, part.find("```")), '\n');
    for (const std::string& line : lines) EXPECT_THAT(example, HasSubstr(line));
  }
}

// A point of the two-phase commit.
struct Point {
  const char* name;
  // See PausingManager.java.
  const char* first_to_commit;
  const char* call;
  // Whether the manager's journal has the decision to commit.
  bool decided = false;
  bool broker_committed = false;
  bool database_committed = false;
};

constexpr std::array kPoints = {
    Point{.name = "AfterPrepare", .first_to_commit = "broker", .call = "after prepare"},
    Point{.name = "AfterTheDecision",
          .first_to_commit = "broker",
          .call = "before commit",
          .decided = true},
    Point{.name = "AfterTheBrokersCommit",
          .first_to_commit = "broker",
          .call = "after commit",
          .decided = true,
          .broker_committed = true},
    Point{.name = "AfterTheDatabasesCommit",
          .first_to_commit = "database",
          .call = "before commit",
          .decided = true,
          .database_committed = true},
};

struct Victims {
  const char* name;
  bool manager = false;
  bool broker = false;
};

constexpr std::array kVictims = {
    Victims{.name = "Manager", .manager = true},
    Victims{.name = "Broker", .broker = true},
    Victims{.name = "Both", .manager = true, .broker = true},
};

void PrintTo(const Point& point, std::ostream* out) { *out << point.name; }
void PrintTo(const Victims& victims, std::ostream* out) { *out << victims.name; }

// The manager receives order 17, counts it as billed in its row, and sends an invoice.
class BitronixKill : public Bitronix,
                     public ::testing::WithParamInterface<std::tuple<Victims, Point>> {
 protected:
  static constexpr const char* kManager = "escrow.xa.PausingManager";

  BitronixKill() { database.Query("CREATE TABLE orders AS SELECT '17' AS id, 0 AS billed"); }

  std::string TimesBilled() const { return database.Query("SELECT billed FROM orders").at(0); }

  Words PreparedInDatabase() const {
    return database.Query("SELECT gid FROM pg_prepared_xacts WHERE database = current_database()");
  }

  std::vector<v1::BranchState> Branches() const {
    const v1::Reply reply = Ask(v1::Command::kListBranches, v1::ListBranchesRequest());
    std::vector<v1::BranchState> states;
    for (const v1::BranchInfo& branch : reply.list_branches().branches()) {
      states.push_back(branch.state());
    }
    return states;
  }

  std::vector<Delivery> PullOrders(std::chrono::milliseconds wait) const {
    return NewConsumer().Pull("orders", {.wait = wait}).value().deliveries;
  }

  // Each side has either committed, or is prepared and shows nothing.
  void ExpectToBeAt(const Point& point) const {
    EXPECT_EQ(TimesBilled(), point.database_committed ? "1" : "0");
    EXPECT_EQ(PreparedInDatabase().size(), point.database_committed ? 0 : 1);
    EXPECT_EQ(Branches(), std::vector(point.broker_committed ? 0 : 1, v1::BRANCH_STATE_PREPARED));
    EXPECT_EQ(Invoices().size(), point.broker_committed ? 1 : 0);
    EXPECT_EQ(Billing().lag(), point.broker_committed ? 0 : 1);
    EXPECT_THAT(PullOrders({}), IsEmpty());
  }

  void ExpectAllHappened() const {
    EXPECT_EQ(TimesBilled(), "1");
    EXPECT_THAT(Invoices(), ElementsAre("invoice for 17"));
    EXPECT_EQ(Billing().lag(), 0);
    EXPECT_THAT(PullOrders({}), IsEmpty());
  }

  void ExpectNoneHappened() const {
    EXPECT_EQ(TimesBilled(), "0");
    EXPECT_THAT(Invoices(), IsEmpty());
    const std::vector<Delivery> orders = PullOrders(kPatience);
    ASSERT_EQ(orders.size(), 1);
    EXPECT_EQ(orders[0].body(), "17");
  }

  void RecoverInANewManager(const Point& point) const {
    ExpectToBeAt(point);
    const ProcessResult recovery = RunProcess(Program(kManager));
    EXPECT_EQ(recovery.exit_code, 0) << recovery;
  }

  // It finishes its commit without the broker, and recovers once that is back.
  void RecoverIn(const Process& manager, const Point& point) {
    WriteFile(dir.path() / "paused", "");
    ASSERT_TRUE(manager.WaitForOutput("finished")) << manager.err();
    EXPECT_EQ(manager.out(),
              point.broker_committed ? "paused\nfinished\n" : "paused\ncommit gave -7\nfinished\n");
    broker.Start();
    ExpectToBeAt({.broker_committed = point.broker_committed, .database_committed = true});
    WriteFile(dir.path() / "finished", "");
    EXPECT_EQ(manager.Wait(), 0) << manager.err();
  }
};

TEST_P(BitronixKill, LeavesAllOrNone) {
  const auto& [victims, point] = GetParam();
  const Process manager(Program(kManager, {point.first_to_commit, point.call}));
  ASSERT_TRUE(manager.WaitForOutput("paused")) << manager.out() << manager.err();
  ExpectToBeAt(point);

  if (victims.broker) broker.Kill();
  if (victims.manager) {
    manager.Signal(SIGKILL);
    ASSERT_EQ(manager.Wait(), 128 + SIGKILL);
    if (victims.broker) broker.Start();
    RecoverInANewManager(point);
  } else {
    RecoverIn(manager, point);
  }

  EXPECT_THAT(Branches(), IsEmpty());
  EXPECT_THAT(PreparedInDatabase(), IsEmpty());
  // A manager that lives on has both votes, and so decides to commit.
  point.decided || !victims.manager ? ExpectAllHappened() : ExpectNoneHappened();
}

INSTANTIATE_TEST_SUITE_P(
    , BitronixKill, ::testing::Combine(::testing::ValuesIn(kVictims), ::testing::ValuesIn(kPoints)),
    [](const auto& test) {
      return std::string(std::get<Victims>(test.param).name) + std::get<Point>(test.param).name;
    });

}  // namespace
}  // namespace escrow::testing
