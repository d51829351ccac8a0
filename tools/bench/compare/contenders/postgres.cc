// The writing half of the outbox pattern, on a PostgreSQL server of its own.
#include <algorithm>
#include <random>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/compare/contenders/contenders.h"
#include "tools/bench/measure/run.h"
#include "tools/launcher/sandbox.h"

namespace escrow::bench {
namespace {

absl::StatusOr<double> NumberAfter(const std::string& label, const std::string& output) {
  const std::size_t at = output.find(label);
  if (at != std::string::npos) return std::strtod(output.c_str() + at + label.size(), nullptr);
  return absl::InternalError("pgbench did not say \"" + label + "\"; raise --duration");
}

class PostgresOutbox final : public Contender {
 public:
  explicit PostgresOutbox(const CompareOptions& options) : options_(options) {}

  Label label() const override {
    return {"postgres", "PostgreSQL outbox",
            "is `pgbench` with prepared statements and a connection for each transaction in "
            "flight: BEGIN, "
            "one INSERT into a table with a primary key, COMMIT. `fsync` and `synchronous_commit` "
            "are on. "
            "Nothing relays the rows."};
  }

  bool Takes(const Workload& workload) const override {
    return !workload.consume && workload.in_flight <= kMostClients;
  }

  absl::StatusOr<std::string> Start() override {
    sandbox_.emplace(options_.directory, WasInterrupted);
    port_ = launcher::PortNumberOf(sandbox_->ReserveAddress());
    // Its superuser can run programs, so the machine's other users must not get in. SCRAM would
    // spend much of a turn on connecting.
    std::random_device random;
    const std::string password =
        absl::StrCat(random(), "-", random(), "-", random(), "-", random());
    sandbox_->Write("password", password);
    sandbox_->Write("pgpass", "*:*:*:*:" + password);
    sandbox_->Write("outbox.sql",
                    "BEGIN;\nINSERT INTO outbox (topic, body) VALUES ('bench', :body);\nCOMMIT;\n");
    sandbox_->Run({launcher::PostgresProgram("initdb"), "--pgdata=data", "--username=postgres",
                   "--auth=md5", "--pwfile=password", "--no-locale", "--encoding=UTF8",
                   "--no-sync"});
    sandbox_->Serve(
        {launcher::PostgresProgram("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port_,
         "--unix_socket_directories=", "--fsync=on", "--synchronous_commit=on",
         absl::StrCat("--max_connections=", 2 * kMostClients)},
        [&] { return sandbox_->Succeeds(Client("pg_isready", {})); }, SIGQUIT);
    Query(
        "CREATE TABLE outbox (id bigserial PRIMARY KEY, topic text, body text);"
        "ALTER TABLE outbox ALTER body SET STORAGE EXTERNAL");
    const std::string version = Query("SHOW server_version");
    return "PostgreSQL " + version.substr(0, version.find_first_of(" \n"));
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& /*variant*/,
                                 std::chrono::milliseconds duration) override {
    // pgbench counts whole seconds, and they include connecting, which its rate does not.
    const auto seconds =
        std::chrono::round<std::chrono::seconds>(duration + workload.in_flight * kTimeToConnect);
    const std::uint32_t threads =
        std::clamp(std::thread::hardware_concurrency(), 1U, workload.in_flight);
    const std::string body = absl::Base64Escape(RandomBody(workload.size)).substr(0, workload.size);
    const std::string output = sandbox_->Run(
        Client("pgbench",
               {"--no-vacuum", "--file=outbox.sql", "--protocol=prepared", "--define=body=" + body,
                absl::StrCat("--client=", workload.in_flight), absl::StrCat("--jobs=", threads),
                absl::StrCat("--time=", std::max<std::int64_t>(seconds.count(), 1))}));
    ESCROW_ASSIGN_OR_RETURN(const double committed, NumberAfter("actually processed: ", output));
    ESCROW_ASSIGN_OR_RETURN(const double rate, NumberAfter("tps = ", output));
    const std::string rows = Query(
        absl::StrCat("SELECT count(*) FROM outbox WHERE octet_length(body) = ", workload.size));
    // So that it has nothing left to write during another's turn.
    Query("TRUNCATE outbox");
    Query("CHECKPOINT");
    Report report;
    report.AddRate(static_cast<std::uint64_t>(committed),
                   std::chrono::duration<double>(committed / rate));
    report.figures.push_back({"stored", std::uint64_t{std::strtoull(rows.c_str(), nullptr, 10)}});
    return report;
  }

 private:
  static constexpr std::uint32_t kMostClients = 256;
  static constexpr std::chrono::milliseconds kTimeToConnect{6};

  launcher::Command Client(const std::string& program, launcher::Command command) const {
    command.insert(command.begin(), {"PGHOST=127.0.0.1", absl::StrCat("PGPORT=", port_),
                                     "PGUSER=postgres", "PGPASSFILE=pgpass", "PGSSLMODE=disable",
                                     "PGGSSENCMODE=disable", launcher::PostgresProgram(program)});
    return command;
  }

  std::string Query(const std::string& sql) const {
    return sandbox_->Run(Client("psql", {"--no-psqlrc", "--no-password", "--tuples-only",
                                         "--no-align", "--command=" + sql}));
  }

  const CompareOptions& options_;
  std::optional<launcher::Sandbox> sandbox_;
  std::string port_;
};

}  // namespace

std::unique_ptr<Contender> NewPostgres(const CompareOptions& options) {
  return std::make_unique<PostgresOutbox>(options);
}

}  // namespace escrow::bench
