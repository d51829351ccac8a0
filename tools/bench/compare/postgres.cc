// The writing half of the outbox pattern, on a PostgreSQL server of its own.
#include <algorithm>
#include <random>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/compare/contenders.h"
#include "tools/bench/compare/sandbox.h"
#include "tools/bench/run.h"

namespace escrow::bench {
namespace {

// Debian keeps the programs off the PATH, in a directory for each version. Empty if it has none.
std::filesystem::path PostgresPrograms() {
  std::filesystem::path newest;
  std::error_code missing;
  for (const auto& version : std::filesystem::directory_iterator("/usr/lib/postgresql", missing)) {
    if (exists(version.path() / "bin/postgres")) newest = std::max(newest, version.path() / "bin");
  }
  return newest;
}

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
    ESCROW_RETURN_IF_ERROR(sandbox_.Make(options_.directory, Sandbox::User::kNeverRoot));
    ESCROW_ASSIGN_OR_RETURN(port_, sandbox_.ReservePort());
    // Its superuser can run programs, so the machine's other users must not get in. SCRAM would
    // spend much of a turn on connecting.
    std::random_device random;
    const std::string password =
        absl::StrCat(random(), "-", random(), "-", random(), "-", random());
    ESCROW_RETURN_IF_ERROR(sandbox_.Write("password", password));
    ESCROW_RETURN_IF_ERROR(sandbox_.Write("pgpass", "*:*:*:*:" + password));
    ESCROW_RETURN_IF_ERROR(sandbox_.Write(
        "outbox.sql",
        "BEGIN;\nINSERT INTO outbox (topic, body) VALUES ('bench', :body);\nCOMMIT;\n"));
    ESCROW_RETURN_IF_ERROR(
        sandbox_
            .Execute({programs_ / "initdb", "--pgdata=data", "--username=postgres", "--auth=md5",
                      "--pwfile=password", "--no-locale", "--encoding=UTF8", "--no-sync"})
            .status());
    absl::StatusOr<std::string> version;
    ESCROW_RETURN_IF_ERROR(sandbox_.Serve(
        {programs_ / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", absl::StrCat(port_),
         "--unix_socket_directories=", "--fsync=on", "--synchronous_commit=on",
         absl::StrCat("--max_connections=", 2 * kMostClients)},
        [&] { return (version = Query("SHOW server_version")).ok(); }, SIGQUIT));
    ESCROW_RETURN_IF_ERROR(
        Query("CREATE TABLE outbox (id bigserial PRIMARY KEY, topic text, body text);"
              "ALTER TABLE outbox ALTER body SET STORAGE EXTERNAL")
            .status());
    return "PostgreSQL " + version->substr(0, version->find_first_of(" \n"));
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Way& /*way*/,
                                 std::chrono::milliseconds duration) override {
    // pgbench counts whole seconds, and they include connecting, which its rate does not.
    const auto seconds =
        std::chrono::round<std::chrono::seconds>(duration + workload.in_flight * kTimeToConnect);
    const std::uint32_t threads =
        std::clamp(std::thread::hardware_concurrency(), 1U, workload.in_flight);
    const std::string body = absl::Base64Escape(RandomBody(workload.size)).substr(0, workload.size);
    ESCROW_ASSIGN_OR_RETURN(
        const std::string output,
        Client("pgbench",
               {"--no-vacuum", "--file=outbox.sql", "--protocol=prepared", "--define=body=" + body,
                absl::StrCat("--client=", workload.in_flight), absl::StrCat("--jobs=", threads),
                absl::StrCat("--time=", std::max<std::int64_t>(seconds.count(), 1))}));
    ESCROW_ASSIGN_OR_RETURN(const double committed, NumberAfter("actually processed: ", output));
    ESCROW_ASSIGN_OR_RETURN(const double rate, NumberAfter("tps = ", output));
    ESCROW_ASSIGN_OR_RETURN(
        const std::string rows,
        Query(absl::StrCat("SELECT count(*) FROM outbox WHERE octet_length(body) = ",
                           workload.size)));
    // So that it has nothing left to write during another's turn.
    ESCROW_RETURN_IF_ERROR(Query("TRUNCATE outbox").status());
    ESCROW_RETURN_IF_ERROR(Query("CHECKPOINT").status());
    Report report;
    report.AddRate(static_cast<std::uint64_t>(committed),
                   std::chrono::duration<double>(committed / rate));
    report.figures.push_back({"stored", std::uint64_t{std::strtoull(rows.c_str(), nullptr, 10)}});
    return report;
  }

 private:
  static constexpr std::uint32_t kMostClients = 256;
  static constexpr std::chrono::milliseconds kTimeToConnect{6};

  absl::StatusOr<std::string> Client(const std::string& program, Sandbox::Command command) const {
    command.insert(command.begin(), {"PGHOST=127.0.0.1", absl::StrCat("PGPORT=", port_),
                                     "PGUSER=postgres", "PGPASSFILE=pgpass", "PGSSLMODE=disable",
                                     "PGGSSENCMODE=disable", programs_ / program});
    return sandbox_.Execute(command);
  }

  absl::StatusOr<std::string> Query(const std::string& sql) const {
    return Client("psql", {"--no-psqlrc", "--no-password", "--tuples-only", "--no-align",
                           "--command=" + sql});
  }

  const CompareOptions& options_;
  const std::filesystem::path programs_ = PostgresPrograms();
  Sandbox sandbox_;
  int port_ = 0;
};

}  // namespace

std::unique_ptr<Contender> NewPostgres(const CompareOptions& options) {
  return std::make_unique<PostgresOutbox>(options);
}

}  // namespace escrow::bench
