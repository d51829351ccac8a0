// escrowctl relay between a real database server and a real broker.
#pragma once

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/support/database_server.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {

class Relay : public Escrowctl, public ::testing::WithParamInterface<Dialect> {
 protected:
  void SetUp() override {
    Create("id " + Either("BIGSERIAL", "BIGINT AUTO_INCREMENT") + " PRIMARY KEY");
  }

  static bool IsPostgres() { return GetParam() == Dialect::kPostgres; }
  static std::string Either(const char* postgres, const char* mysql) {
    return IsPostgres() ? postgres : mysql;
  }
  std::vector<std::string> Sql(const std::string& sql) const { return database_.Query(sql); }

  // The table anew, with these columns before Debezium's others.
  void Create(const std::string& columns) const {
    Sql("DROP TABLE IF EXISTS outbox");
    Sql("CREATE TABLE outbox (" + columns +
        ", aggregatetype VARCHAR(255), aggregateid VARCHAR(255), type VARCHAR(255), payload " +
        Either("TEXT", "LONGTEXT") + ")");
  }
  std::vector<std::string> Left() const { return Sql("SELECT id FROM outbox ORDER BY id"); }
  bool DrainsTo(const std::vector<std::string>& ids) const {
    return WaitUntil([&] { return Left() == ids; });
  }
  bool Drains() const { return DrainsTo({}); }

  // Rows for "orders", each with its id as its payload. `key` is SQL, in which `seq` is the id.
  static std::string InsertKeyed(int first, int last, const std::string& key) {
    return absl::StrCat(
        "INSERT INTO outbox (id, aggregatetype, aggregateid, type, payload) SELECT seq, 'orders', ",
        key, ", 'placed', seq FROM ",
        IsPostgres() ? absl::StrCat("generate_series(", first, ", ", last, ") seq")
                     : absl::StrCat("seq_", first, "_to_", last));
  }
  static std::string Insert(int first, int last, const std::string& key = "k") {
    return InsertKeyed(first, last, "'" + key + "'");
  }

  // A connection that has run the statement in a transaction, and keeps that open.
  std::unique_ptr<Database> Hold(const std::string& sql) const {
    std::unique_ptr<Database> connection = database_.Connect();
    EXPECT_EQ(connection->Begin(Isolation::kReadCommitted), absl::OkStatus());
    EXPECT_EQ(connection->Execute(sql).status(), absl::OkStatus());
    return connection;
  }

  Args RelayArgs(Args flags) const {
    flags.insert(flags.begin(), {"relay", "--database", database_.url(), "--source", "/shop"});
    return flags;
  }
  Args DeleteOnce(Args flags = {}) const {
    flags.insert(flags.end(), {"--delete", "--once"});
    return RelayArgs(std::move(flags));
  }
  static Process Start(const std::string& broker, const std::string& url) {
    return Process(CtlCommand(broker, {"relay", "--source", "/shop", "--delete", "--poll", "10ms",
                                       "--batch", "16"}),
                   {.environment = {{"ESCROW_DATABASE", url}}});
  }
  Process Start() const { return Start(broker_.address(), database_.url()); }
  static bool Says(const Process& relay, const std::string& text) {
    return WaitUntil([&] { return absl::StrContains(relay.err(), text); });
  }

  // Runs the statement with which a refusal ends.
  void FollowAdvice(const ProcessResult& refused) const {
    const std::size_t at = refused.err.rfind("Run: ");
    ASSERT_NE(at, std::string::npos) << refused;
    Sql(refused.err.substr(at + 5, refused.err.rfind(';') - at - 5));
  }

  Json Read(const std::string& topic = "orders") const {
    return CtlJson({"topic", "read", topic, "--limit", "0"});
  }
  std::vector<Json> Bodies() const { return Each(Read(), "body"); }
  void ExpectEachOnceInOrder(int count) const {
    std::vector<Json> expected;
    for (int id = 1; id <= count; ++id) expected.emplace_back(std::to_string(id));
    EXPECT_EQ(Bodies(), expected);
  }

  TestDatabase database_{GetParam()};
};

}  // namespace escrow::testing
