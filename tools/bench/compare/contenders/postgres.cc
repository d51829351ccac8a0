// The writing half of the outbox pattern, on a PostgreSQL server of its own.
#include <algorithm>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/compare/contenders/contenders.h"
#include "tools/bench/compare/contenders/postgres_server.h"
#include "tools/bench/measure/run.h"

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
    server_.emplace(options_.directory);
    server_->sandbox().Write(
        "outbox.sql",
        "BEGIN;\nINSERT INTO outbox (topic, body) VALUES ('bench', :body);\nCOMMIT;\n");
    server_->Query(
        "CREATE TABLE outbox (id bigserial PRIMARY KEY, topic text, body text);"
        "ALTER TABLE outbox ALTER body SET STORAGE EXTERNAL");
    return server_->Version();
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& /*variant*/,
                                 std::chrono::milliseconds duration) override {
    // pgbench counts whole seconds, and they include connecting, which its rate does not.
    const auto seconds =
        std::chrono::round<std::chrono::seconds>(duration + workload.in_flight * kTimeToConnect);
    const std::uint32_t threads =
        std::clamp(std::thread::hardware_concurrency(), 1U, workload.in_flight);
    const std::string body = absl::Base64Escape(RandomBody(workload.size)).substr(0, workload.size);
    const std::string output = server_->sandbox().Run(server_->Client(
        "pgbench",
        {"--no-vacuum", "--file=outbox.sql", "--protocol=prepared", "--define=body=" + body,
         absl::StrCat("--client=", workload.in_flight), absl::StrCat("--jobs=", threads),
         absl::StrCat("--time=", std::max<std::int64_t>(seconds.count(), 1))}));
    ESCROW_ASSIGN_OR_RETURN(const double committed, NumberAfter("actually processed: ", output));
    ESCROW_ASSIGN_OR_RETURN(const double rate, NumberAfter("tps = ", output));
    const std::string rows = server_->Query(
        absl::StrCat("SELECT count(*) FROM outbox WHERE octet_length(body) = ", workload.size));
    // So that it has nothing left to write during another's turn.
    server_->Query("TRUNCATE outbox");
    server_->Query("CHECKPOINT");
    Report report;
    report.AddRate(static_cast<std::uint64_t>(committed),
                   std::chrono::duration<double>(committed / rate));
    report.figures.push_back({"stored", std::uint64_t{std::strtoull(rows.c_str(), nullptr, 10)}});
    return report;
  }

 private:
  static constexpr std::uint32_t kMostClients = 256;
  static constexpr std::chrono::milliseconds kTimeToConnect{6};

  const CompareOptions& options_;
  std::optional<PostgresServer> server_;
};

}  // namespace

std::unique_ptr<Contender> NewPostgres(const CompareOptions& options) {
  return std::make_unique<PostgresOutbox>(options);
}

}  // namespace escrow::bench
