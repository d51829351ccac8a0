#include "tools/bench/compare/contenders/postgres_server.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {

PostgresServer::PostgresServer(const std::string& parent, const launcher::Command& settings)
    : sandbox_(parent, WasInterrupted), port_(launcher::PortNumberOf(sandbox_.ReserveAddress())) {
  // Its superuser can run programs, so the machine's other users must not get in. SCRAM would
  // spend much of a turn on connecting.
  std::random_device random;
  password_ = absl::StrCat(random(), "-", random(), "-", random(), "-", random());
  sandbox_.Write("password", password_);
  sandbox_.Write("pgpass", "*:*:*:*:" + password_);
  sandbox_.Run({launcher::PostgresProgram("initdb"), "--pgdata=data", "--username=postgres",
                "--auth=md5", "--pwfile=password", "--no-locale", "--encoding=UTF8", "--no-sync"});
  launcher::Command command({launcher::PostgresProgram("postgres"), "-D", "data", "-h", "127.0.0.1",
                             "-p", port_, "--unix_socket_directories=", "--fsync=on",
                             "--synchronous_commit=on", "--max_connections=512"});
  command.insert(command.end(), settings.begin(), settings.end());
  sandbox_.Serve(command, [&] { return sandbox_.Succeeds(Client("pg_isready", {})); }, SIGQUIT);
}

std::string PostgresServer::Version() const {
  const std::string version = Query("SHOW server_version");
  return "PostgreSQL " + version.substr(0, version.find_first_of(" \n"));
}

// What it left out, libpq would take from this process's environment.
std::string PostgresServer::ConnectionString() const {
  return absl::StrCat("host=127.0.0.1 hostaddr=127.0.0.1 port=", port_,
                      " dbname=postgres user=postgres password=", password_,
                      " sslmode=disable gssencmode=disable connect_timeout=60"
                      " options=--client_min_messages=warning");
}

launcher::Command PostgresServer::Client(const std::string& program,
                                         launcher::Command arguments) const {
  arguments.insert(arguments.begin(), {"PGHOST=127.0.0.1", absl::StrCat("PGPORT=", port_),
                                       "PGUSER=postgres", "PGPASSFILE=pgpass", "PGSSLMODE=disable",
                                       "PGGSSENCMODE=disable", launcher::PostgresProgram(program)});
  return arguments;
}

std::string PostgresServer::Query(const std::string& sql) const {
  return sandbox_.Run(Client(
      "psql", {"--no-psqlrc", "--no-password", "--tuples-only", "--no-align", "--command=" + sql}));
}

}  // namespace escrow::bench
