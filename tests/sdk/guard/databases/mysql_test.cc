// TLS, replicas and the binary log.
#include <atomic>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "escrow/inbox.h"
#include "tests/sdk/guard/fixture.h"
#include "tests/sdk/guard/intercepted.h"

namespace escrow::testing {
namespace {

// Requires TLS and keeps a binary log. Its certificate is for 127.0.0.1, and signs itself.
class StrictMariaDb {
 public:
  static const StrictMariaDb& Get() {
    static const StrictMariaDb kServer;
    return kServer;
  }

  const std::string& address() const { return address_; }
  std::string Path(const std::string& file) const { return dir_.path() / file; }

  OpenedDatabase Open(const std::string& options = "",
                      const std::string& who = "root@127.0.0.1") const {
    return OpenDatabase("mysql://" + who + ":" + PortNumberOf(address_) + "/shop?" + options);
  }

 private:
  StrictMariaDb() {
    MakeCertificate("server");
    MakeCertificate("client");
    // The server runs as another user.
    using std::filesystem::perms;
    permissions(dir_.path(), perms::owner_all | perms::others_exec);
    std::filesystem::permissions(Path("server.key"), perms::owner_read | perms::others_read);
    address_ = StartMariaDbWith(
        {"--ssl-cert=" + Path("server.pem"), "--ssl-key=" + Path("server.key"),
         "--ssl-ca=" + Path("client.pem"), "--require-secure-transport", "--log-bin=binlog"});
    const auto admin = OpenDatabase("mysql://root@" + address_ + "/mysql").value();
    admin->Execute("CREATE DATABASE shop").value();
    admin->Execute("GRANT ALL ON shop.* TO clerk@'127.0.0.1' IDENTIFIED BY 'pw' REQUIRE X509")
        .value();
  }

  void MakeCertificate(const std::string& name) const {
    const ProcessResult made = RunProcess(
        {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-noenc", "-subj", "/CN=" + name, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
         Path(name + ".key"), "-out", Path(name + ".pem")});
    EXPECT_EQ(made.exit_code, 0) << made;
  }

  TempDir dir_;
  std::string address_;
};

// "TLS", "plain", or the error.
std::string TransportOf(const OpenedDatabase& db) {
  if (!db.ok()) return std::string(db.status().message());
  const SqlResult cipher = (*db)->Execute("SHOW STATUS LIKE 'Ssl_cipher'").value();
  return cipher.rows.at(0).at(1) == "" ? "plain" : "TLS";
}

TEST(MySqlTlsTest, ReachesAServerThatRequiresIt) {
  const StrictMariaDb& server = StrictMariaDb::Get();
  EXPECT_EQ(TransportOf(server.Open()), "TLS");
  EXPECT_EQ(TransportOf(server.Open("ssl-mode=REQUIRED")), "TLS");
  EXPECT_THAT(server.Open("ssl-mode=DISABLED"), Not(Succeeds()));
}

TEST(MySqlTlsTest, VerifiesTheAuthorityAndTheName) {
  const StrictMariaDb& server = StrictMariaDb::Get();
  const std::string right = "ssl-ca=" + server.Path("server.pem");
  const std::string wrong = "ssl-ca=" + server.Path("client.pem");
  EXPECT_EQ(TransportOf(server.Open(right)), "TLS");
  EXPECT_THAT(TransportOf(server.Open(wrong)), HasSubstr("certificate"));
  EXPECT_THAT(TransportOf(server.Open(wrong + "&ssl-mode=VERIFY_CA")), HasSubstr("certificate"));
  EXPECT_THAT(TransportOf(server.Open("ssl-mode=VERIFY_IDENTITY")), HasSubstr("?ssl-ca=FILE"));
  EXPECT_THAT(TransportOf(server.Open(right, "root@localhost")), HasSubstr("certificate"));
  EXPECT_EQ(TransportOf(server.Open(right + "&ssl-mode=VERIFY_CA", "root@localhost")), "TLS");
}

TEST(MySqlTlsTest, ShowsAClientCertificate) {
  const StrictMariaDb& server = StrictMariaDb::Get();
  const std::string options =
      "ssl-cert=" + server.Path("client.pem") + "&ssl-key=" + server.Path("client.key");
  EXPECT_THAT(TransportOf(server.Open("", "clerk:pw@127.0.0.1")), HasSubstr("Access denied"));
  EXPECT_EQ(TransportOf(server.Open(options, "clerk:pw@127.0.0.1")), "TLS");
}

TEST(MySqlTlsTest, ALostConnectionIsUnavailable) {
  FaultProxy wire(StrictMariaDb::Get().address());
  const auto db = OpenDatabase("mysql://root@" + wire.address() + "/shop").value();
  wire.Cut();
  const absl::Status status = db->Execute("SELECT 1").status();
  EXPECT_TRUE(absl::IsUnavailable(status)) << status;
}

TEST(MySqlTlsTest, AServerWithoutItIsRefusedByEveryModeThatRequiresIt) {
  const std::string url = TestDatabase(Dialect::kMySql).url();
  EXPECT_EQ(TransportOf(OpenDatabase(url)), "plain");
  EXPECT_EQ(TransportOf(OpenDatabase(url + "?ssl-mode=DISABLED")), "plain");
  for (const char* mode : {"REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"}) {
    const std::string options =
        "?ssl-ca=" + StrictMariaDb::Get().Path("server.pem") + "&ssl-mode=" + mode;
    EXPECT_THAT(TransportOf(OpenDatabase(url + options)),
                ::testing::ContainsRegex("offers none|does not support"));
  }
}

TEST(MySqlBinaryLogTest, IsRefusedUnlessCommitSyncsItOrDoesWithoutIt) {
  const auto db = StrictMariaDb::Get().Open().value();
  const auto verdict_with = [&](const std::string& settings) {
    db->Execute("SET GLOBAL " + settings).value();
    return Inbox({.group = "billing"}).CreateTable(*db).ToString();
  };
  EXPECT_THAT(verdict_with("sync_binlog = 0"), HasSubstr("set sync_binlog = 1"));
  EXPECT_EQ(verdict_with("innodb_flush_log_at_trx_commit = 3"), "OK");
  EXPECT_EQ(verdict_with("sync_binlog = 1, innodb_flush_log_at_trx_commit = 1"), "OK");
}

using MySqlReplicaTest = DatabaseTest;

// Debian 12 has no MariaDB 12, so its values are written into the statements.
TEST_P(MySqlReplicaTest, IsRecognizedWhereReadOnlyIsText) {
  std::atomic<const char*> value = "'OFF'";
  const std::unique_ptr<Database> own = database.Connect();
  const auto as_version_12 = [&](const std::string& sql) {
    return absl::StrReplaceAll(sql, {{"@@read_only", value.load()}});
  };
  const auto connect = [&] { return std::make_unique<Intercepted>(*own, nullptr, as_version_12); };
  Producer producer = NewProducer();
  // The outbox's thread must take turns with this one at `own`.
  Guard guard = NewGuard(producer, {.connect = connect, .max_connections = 1, .auto_prune = false});
  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  const Joined joined = guard.Join(*db, Place(*db, "a")).value();
  ASSERT_THAT(db->Commit(), Succeeds());

  for (const char* read_only : {"'ON'", "'NO_LOCK'", "'NO_LOCK_NO_ADMIN'"}) {
    value = read_only;
    EXPECT_THAT(guard.Settle(joined), IsUnknown("read-only"));
  }
  value = "'OFF'";
  EXPECT_THAT(guard.Settle(joined), IsCommitted());
}

TEST_P(MySqlReplicaTest, IsNotWrittenToByAPrivilegedGuard) {
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer);
  AddKeys("escrow_guard", "0000000000000001-", 1, 0);
  const ScopedSetting replica(database.Connect(), {"SET GLOBAL read_only = 1"},
                              {"SET GLOBAL read_only = 0"});
  EXPECT_THAT(guard.Prune().status().ToString(), HasSubstr("read-only"));
  EXPECT_EQ(GuardedIds().size(), 1);
  const GuardOptions another = {.connect = [&] { return OpenDatabase(database.url()); },
                                .create_table = true,
                                .table = "another"};
  EXPECT_THAT(Guard::Attach(producer, another).status().ToString(), HasSubstr("read-only"));
  EXPECT_THAT(database.Query("SHOW TABLES LIKE 'another'"), IsEmpty());
}

ESCROW_TEST_ON(MySqlReplicaTest, Dialect::kMySql);

}  // namespace
}  // namespace escrow::testing
