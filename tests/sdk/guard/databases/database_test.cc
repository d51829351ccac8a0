// The adapters, each against its real database.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "escrow/database_url.h"
#include "escrow/mysql.h"
#include "escrow/postgres.h"
#include "sdk-common/src/drivers/mysql_url.h"
#include "tests/sdk/matchers.h"
#include "tests/support/database_server.h"
#include "tests/support/loopback.h"

namespace escrow::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class AdapterTest : public ::testing::TestWithParam<Dialect> {
 protected:
  AdapterTest() { database.Query("CREATE TABLE notes (id INTEGER PRIMARY KEY, note TEXT)"); }

  absl::StatusCode CodeOf(const std::string& sql, const std::vector<std::string>& parameters = {}) {
    return db->Execute(sql, parameters).status().code();
  }

  TestDatabase database{GetParam()};
  std::unique_ptr<Database> db = database.Connect();
};

TEST_P(AdapterTest, ParametersStayText) {
  const std::string odd = "it's \\' \"?\" $1 ; -- é😀";
  EXPECT_EQ(
      db->Execute("INSERT INTO notes VALUES (?, ?), (2, '?'), (3, NULL), (4, ?)", {"1", odd, ""})
          .value()
          .changed,
      4);
  const SqlResult result =
      db->Execute("SELECT note FROM notes WHERE id > ? ORDER BY id", {"0"}).value();
  EXPECT_THAT(result.columns, ElementsAre("note"));
  EXPECT_EQ(result.rows, (std::vector<SqlResult::Row>{{odd}, {"?"}, {std::nullopt}, {""}}));
  EXPECT_EQ(result.changed, 0);
}

TEST_P(AdapterTest, BinaryColumnsComeAsTheirBytes) {
  EXPECT_THAT(database.Query(GetParam() == Dialect::kPostgres ? "SELECT '\\x00ff'::bytea"
                                                              : "SELECT X'00ff'"),
              ElementsAre(std::string("\0\xff", 2)));
}

TEST_P(AdapterTest, ErrorsHaveTheirCodes) {
  EXPECT_EQ(CodeOf("INSERT INTO notes VALUES (1, 'a')"), absl::StatusCode::kOk);
  EXPECT_EQ(CodeOf("INSERT INTO notes VALUES (1, 'b')"), absl::StatusCode::kAlreadyExists);
  EXPECT_EQ(CodeOf("SELECT * FROM nothing_here"), absl::StatusCode::kNotFound);
  EXPECT_EQ(CodeOf("SELEKT"), absl::StatusCode::kUnknown);
  EXPECT_EQ(CodeOf("SELECT ?, ?", {"1"}), absl::StatusCode::kInvalidArgument);
}

TEST_P(AdapterTest, CommitsAndRollsBack) {
  ASSERT_THAT(db->Begin(Isolation::kSerializable), Succeeds());
  EXPECT_TRUE(db->InTransaction());
  ASSERT_THAT(db->Execute("INSERT INTO notes VALUES (1, 'a')"), Succeeds());
  ASSERT_THAT(db->Rollback(), Succeeds());
  EXPECT_FALSE(db->InTransaction());
  EXPECT_THAT(db->Commit(), Not(Succeeds()));

  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  ASSERT_THAT(db->Execute("INSERT INTO notes VALUES (2, 'b')"), Succeeds());
  ASSERT_THAT(db->Commit(), Succeeds());
  ASSERT_THAT(db->Execute("INSERT INTO notes VALUES (3, 'by itself')"), Succeeds());
  EXPECT_THAT(database.Query("SELECT id FROM notes ORDER BY id"), ElementsAre("2", "3"));
}

TEST_P(AdapterTest, AWaitForALockEnds) {
  const std::unique_ptr<Database> holder = database.Connect();
  ASSERT_THAT(holder->Begin(Isolation::kDefault), Succeeds());
  ASSERT_THAT(holder->Execute("INSERT INTO notes VALUES (1, 'a')"), Succeeds());
  ASSERT_THAT(db->SetLockTimeout(std::chrono::milliseconds(10)), Succeeds());
  EXPECT_EQ(CodeOf("INSERT INTO notes VALUES (1, 'b')"), GetParam() == Dialect::kSqlite
                                                             ? absl::StatusCode::kAborted
                                                             : absl::StatusCode::kDeadlineExceeded);
}

INSTANTIATE_TEST_SUITE_P(, AdapterTest,
                         ::testing::Values(Dialect::kPostgres, Dialect::kMySql, Dialect::kSqlite),
                         ::testing::PrintToStringParamName());

TEST(PostgresAdapterTest, ACommitWithTheTagRollbackIsAFailure) {
  const TestDatabase database(Dialect::kPostgres);
  const std::unique_ptr<Database> db = database.Connect();
  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  ASSERT_THAT(db->Execute("SELECT 1 / 0"), Not(Succeeds()));
  EXPECT_THAT(std::string(db->Commit().message()), HasSubstr("COMMIT rolled back"));
}

TEST(KeepaliveTest, AConnectionGivesASilentHostThirtySecondsUnlessItHasItsOwnLimit) {
  const auto option_of = [](int socket, int option) {
    int value = 0;
    socklen_t size = sizeof value;
    EXPECT_EQ(::getsockopt(socket, IPPROTO_TCP, option, &value, &size), 0);
    return value;
  };
  const TestDatabase postgres(Dialect::kPostgres);
  for (const auto& [options, timeout_ms] :
       {std::pair("", 30'000), {"&tcp_user_timeout=7000", 7000}}) {
    PGconn* connection = PQconnectdb((postgres.url() + options).c_str());
    const auto db = PostgresDatabase::Adopt(connection).value();
    EXPECT_EQ(option_of(PQsocket(connection), TCP_USER_TIMEOUT), timeout_ms);
  }
  MYSQL* connection = mysql_init(nullptr);
  mysql_real_connect(connection, "127.0.0.1", "root", "", nullptr,
                     std::stoi(PortNumberOf(TestDatabase(Dialect::kMySql).address())), nullptr, 0);
  const auto db = MySqlDatabase::Adopt(connection).value();
  EXPECT_EQ(option_of(mysql_get_socket(connection), TCP_USER_TIMEOUT), 30'000);
  EXPECT_EQ(option_of(mysql_get_socket(connection), TCP_KEEPIDLE), 10);
}

TEST(DatabaseUrlTest, AnAbsentServerIsUnavailable) {
  const ReservedPort closed;
  for (const std::string scheme : {"postgresql", "mysql"}) {
    EXPECT_EQ(OpenDatabase(scheme + "://u@" + closed.address() + "/d").status().code(),
              absl::StatusCode::kUnavailable);
  }
}

TEST(DatabaseUrlTest, ABadOneIsRefusedWithoutQuotingItsPassword) {
  for (const char* url :
       {"", "oracle://u:secret@127.0.0.1/d", "sqlite:", "postgresql://u:secret%zz@127.0.0.1/d",
        "mysql://127.0.0.1/d", "mysql://u:secret@127.0.0.1", "mysql://u:secret@/d",
        "mysql://u:secret@127.0.0.1:99999/d", "mysql://u:secret%@127.0.0.1/d",
        "mysql://u:secret@127.0.0.1/d?ssl=1", "mysql://u@127.0.0.1/d?password=secret",
        "mysql://u:secret@127.0.0.1/d?ssl-mode=sure",
        "mysql://u:secret@127.0.0.1/d?ssl-ca=", "mysql://u:secret@127.0.0.1/d?ssl-mode=VERIFY_CA",
        "mysql://u:secret@127.0.0.1/d?ssl-cert=c",
        "mysql://u:secret@127.0.0.1/d?ssl-mode=DISABLED&ssl-ca=c",
        "mysql://u:secret@127.0.0.1/d?ssl-ca=no-such-file"}) {
    const absl::Status status = OpenDatabase(url).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << url;
    EXPECT_THAT(std::string(status.message()), Not(HasSubstr("secret")));
  }
}

TEST(DatabaseUrlTest, MySqlAddressesAreDecoded) {
  const sdk::MySqlAddress address = sdk::ParseMySqlUrl("mariadb://a%20b:p@s:%2F@[::1]:7/d").value();
  EXPECT_EQ(address.user, "a b");
  EXPECT_EQ(address.password, "p@s:/");
  EXPECT_EQ(address.host, "::1");
  EXPECT_EQ(address.port, 7);
  EXPECT_EQ(address.database, "d");
  EXPECT_THAT(sdk::ParseMySqlUrl("mysql://u@h/d").value().password, IsEmpty());
}

TEST(DatabaseUrlTest, OnlyALoopbackMySqlServerGoesUnverifiedByDefault) {
  const auto mode_of = [](const std::string& rest) {
    return sdk::ParseMySqlUrl("mysql://u@" + rest).value().ssl_mode;
  };
  for (const char* rest : {"db.example/d", "127.example/d", "[::2]/d", "localhost/d?ssl-ca=f"}) {
    EXPECT_EQ(mode_of(rest), sdk::SslMode::kVerifyIdentity) << rest;
  }
  for (const char* rest : {"localhost/d", "127.0.0.2/d", "[::1]/d", "h/d?ssl-mode=preferred"}) {
    EXPECT_EQ(mode_of(rest), sdk::SslMode::kPreferred) << rest;
  }
}

}  // namespace
}  // namespace escrow::testing
