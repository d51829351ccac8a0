#include "tests/support/database_server.h"

#include <atomic>
#include <csignal>
#include <list>

#include "escrow/database_url.h"
#include "tools/launcher/sandbox.h"

namespace escrow {

void PrintTo(Dialect dialect, std::ostream* out) {
  *out << (dialect == Dialect::kPostgres ? "Postgres"
                                         : (dialect == Dialect::kMySql ? "MariaDb" : "Sqlite"));
}

}  // namespace escrow

namespace escrow::testing {
namespace {

using launcher::Command;
using launcher::PostgresProgram;

std::string ServerUrl(Dialect dialect, const std::string& address, const std::string& name) {
  if (dialect == Dialect::kSqlite) return "sqlite:" + name;
  if (dialect == Dialect::kMySql) return "mysql://root@" + address + "/" + name;
  return "postgresql://postgres@" + address + "/" + name + "?sslmode=disable&gssencmode=disable";
}

class DatabaseServer {
 public:
  // A PostgreSQL server with a `primary` is its standby. `flags` are for MariaDB.
  explicit DatabaseServer(Dialect dialect, const std::string& primary = "",
                          const Command& flags = {})
      : dialect_(dialect) {
    dialect == Dialect::kPostgres ? StartPostgres(primary) : StartMariaDb(flags);
  }

  const std::string& address() const { return address_; }

  OpenedDatabase Administer() const {
    return OpenDatabase(
        ServerUrl(dialect_, address(), dialect_ == Dialect::kPostgres ? "postgres" : "mysql"));
  }

 private:
  // The guard refuses a server that is set not to sync. This one syncs, and does not wait for it.
  static Command WithoutWaitingForSync(Command command) {
    command.insert(command.begin(), "eatmydata");
    return command;
  }

  void Install(const Command& command) const { sandbox_.Run(WithoutWaitingForSync(command)); }

  void Serve(const Command& command, int stop_signal) {
    sandbox_.Serve(
        WithoutWaitingForSync(command), [this] { return Administer().ok(); }, stop_signal);
  }

  void StartPostgres(const std::string& primary) {
    if (primary.empty()) {
      Install({PostgresProgram("initdb"), "--pgdata=data", "--username=postgres", "--auth=trust",
               "--no-sync", "--no-locale", "--encoding=UTF8"});
    } else {
      Install({PostgresProgram("pg_basebackup"), "--pgdata=data", "--username=postgres",
               "--host=127.0.0.1", "--port=" + PortNumberOf(primary), "--checkpoint=fast",
               "--no-sync", "--no-manifest", "--write-recovery-conf"});
    }
    // The WAL writer's long delay shows which commits do not flush by themselves. SIGQUIT lets the
    // server end its children and free its shared memory.
    Serve({PostgresProgram("postgres"), "-D", "data", "-h", "127.0.0.1", "-p",
           PortNumberOf(address()), "--unix_socket_directories=", "--wal_writer_delay=10s",
           "--shared_buffers=16MB", "--deadlock_timeout=50ms", "--max_prepared_transactions=16"},
          SIGQUIT);
  }

  void StartMariaDb(Command flags) {
    const std::string dir = sandbox_.path();
    const Command common = {"--no-defaults",
                            "--datadir=" + dir + "/data",
                            "--tmpdir=" + dir,
                            "--innodb-log-file-size=8M",
                            "--innodb-buffer-pool-size=32M",
                            "--innodb-use-native-aio=0",
                            "--debug-no-sync"};
    const auto with = [&](const std::string& program, const Command& own) {
      Command command = {program};
      command.insert(command.end(), common.begin(), common.end());
      command.insert(command.end(), own.begin(), own.end());
      return command;
    };
    Install(with("mariadb-install-db", {"--auth-root-authentication-method=normal",
                                        "--skip-test-db", "--skip-name-resolve"}));
    flags.insert(flags.end(),
                 {"--bind-address=127.0.0.1", "--port=" + PortNumberOf(address()),
                  "--skip-name-resolve", "--socket=socket", "--character-set-server=utf8mb4"});
    Serve(with("/usr/sbin/mariadbd", flags), SIGKILL);
  }

  const Dialect dialect_;
  launcher::Sandbox sandbox_;
  const std::string address_ = sandbox_.ReserveAddress();
};

const DatabaseServer& SharedServer(Dialect dialect) {
  if (dialect == Dialect::kPostgres) {
    static const DatabaseServer kPostgres(dialect);
    return kPostgres;
  }
  static const DatabaseServer kMariaDb(dialect);
  return kMariaDb;
}

}  // namespace

TestDatabase::TestDatabase(Dialect dialect) : dialect_(dialect) {
  static std::atomic<int> count = 0;
  name_ = "test" + std::to_string(++count);
  if (dialect == Dialect::kSqlite) {
    static const TempDir kFiles;
    name_ = kFiles.path() / name_;
    return;
  }
  const DatabaseServer& server = SharedServer(dialect);
  address_ = server.address();
  server.Administer().value()->Execute("CREATE DATABASE " + name_).value();
}

std::string TestDatabase::UrlVia(const std::string& address) const {
  return ServerUrl(dialect_, address, name_);
}

std::unique_ptr<Database> TestDatabase::Connect() const { return OpenDatabase(url()).value(); }

std::vector<std::string> TestDatabase::Query(const std::string& sql,
                                             const std::vector<std::string>& parameters) const {
  const SqlResult result = Connect()->Execute(sql, parameters).value();
  std::vector<std::string> values;
  values.reserve(result.rows.size());
  for (const SqlResult::Row& row : result.rows) values.push_back(row.at(0).value_or("NULL"));
  return values;
}

std::string PortableUrl(const std::string& url) { return url.substr(0, url.find("&gssencmode=")); }

std::string StartPostgresStandby() {
  const std::string& primary = SharedServer(Dialect::kPostgres).address();
  static std::list<DatabaseServer> standbys;
  return standbys.emplace_back(Dialect::kPostgres, primary).address();
}

std::string StartMariaDbWith(const Command& flags) {
  static std::list<DatabaseServer> servers;
  return servers.emplace_back(Dialect::kMySql, "", flags).address();
}

}  // namespace escrow::testing
