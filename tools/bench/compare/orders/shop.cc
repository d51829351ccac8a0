#include "tools/bench/compare/orders/shop.h"

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {
namespace {

using WallTime = std::chrono::system_clock::time_point;

class ShopTurn {
 public:
  ShopTurn(std::unique_ptr<EventPath> path, const Workload& workload, SqlLink& control)
      : workload_(workload),
        control_(control),
        filler_(RandomBody(workload.size)),
        path_(std::move(path)) {}

  absl::Status Open(const std::string& connection_string) {
    ESCROW_RETURN_IF_ERROR(control_.Script(
        "CREATE TABLE orders (number bigserial PRIMARY KEY, customer bigint NOT NULL, "
        "item text NOT NULL, began_at timestamptz NOT NULL DEFAULT now())"));
    ESCROW_RETURN_IF_ERROR(path_->Open(connection_string, arrivals_));
    while (links_.size() < workload_.connections) {
      ESCROW_ASSIGN_OR_RETURN(SqlLink db, SqlLink::Open(connection_string));
      ESCROW_RETURN_IF_ERROR(db.Prepare(
          "order", "INSERT INTO orders (customer, item) VALUES ($1, $2) RETURNING number"));
      ESCROW_RETURN_IF_ERROR(path_->Prepare(db));
      links_.push_back(std::move(db));
    }
    return absl::OkStatus();
  }

  // Covers the orders of this call only.
  absl::StatusOr<Report> Measure(std::chrono::milliseconds duration) {
    ESCROW_ASSIGN_OR_RETURN(const std::int64_t wal_before, WalPosition());
    const WallTime started_at = std::chrono::system_clock::now();
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t committed, PlaceOrders(duration));
    ESCROW_ASSIGN_OR_RETURN(const Arrivals::Times arrived, arrivals_.Take(committed));
    ESCROW_RETURN_IF_ERROR(path_->Settle(control_));
    ESCROW_ASSIGN_OR_RETURN(const std::int64_t wal_after, WalPosition());

    WallTime ended_at = started_at;
    for (const auto& [order, at] : arrived) ended_at = std::max(ended_at, at);
    Report report;
    report.AddRate(committed, ended_at - started_at);
    ESCROW_RETURN_IF_ERROR(MatchWithOrders(arrived, report));
    report.figures.push_back({"wal_bytes_per_order", static_cast<double>(wal_after - wal_before) /
                                                         static_cast<double>(committed)});
    if (workload_.rate > 0) {
      report.figures.push_back({"rate_kept", *report.Find("per_second") >= 0.95 * workload_.rate});
    }
    return report;
  }

 private:
  absl::StatusOr<std::uint64_t> PlaceOrders(std::chrono::milliseconds duration) {
    Run run(duration, workload_.connections);
    std::vector<std::jthread> threads;
    threads.reserve(links_.size());
    for (std::size_t i = 0; i < links_.size(); ++i) {
      threads.emplace_back([this, &run, i] { run.EndChain(PlaceOn(i, run)); });
    }
    ESCROW_RETURN_IF_ERROR(run.Await("orders"));
    return run.done();
  }

  // Places at least one. At a fixed rate, the connections take the due times in turn.
  absl::Status PlaceOn(std::size_t connection, Run& run) {
    SqlLink& db = links_[connection];
    const EventPath::Work work = [&] { return InsertOrder(db); };
    const Clock::duration gap = workload_.rate == 0
                                    ? Clock::duration()
                                    : Clock::duration(std::chrono::seconds(1)) / workload_.rate;
    Clock::time_point due = run.started_at() + gap * static_cast<Clock::rep>(connection);
    do {
      std::this_thread::sleep_until(due);
      ESCROW_RETURN_IF_ERROR(path_->Place(db, work));
      run.CountOne();
      due += gap * workload_.connections;
    } while (run.ShouldGoOn(std::max(due, Clock::now())));
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> InsertOrder(SqlLink& db) const {
    ESCROW_ASSIGN_OR_RETURN(
        const SqlRows inserted,
        db.Execute("order", {BigintBytes(PQbackendPID(db.get())), "A pair of boots"}));
    const std::string_view number = inserted.Bytes(0, 0);
    return std::string(filler_).replace(0, number.size(), number);
  }

  absl::StatusOr<std::int64_t> WalPosition() {
    ESCROW_ASSIGN_OR_RETURN(const SqlRows rows,
                            control_.Query("SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"));
    return rows.Bigint(0, 0);
  }

  // The database says which orders there are, and when each began and was committed.
  absl::Status MatchWithOrders(const Arrivals::Times& arrived, Report& report) {
    const std::string sql = absl::StrCat(
        "SELECT number, (extract(epoch FROM began_at) * 1000000)::bigint, "
        "(extract(epoch FROM pg_xact_commit_timestamp(xmin)) * 1000000)::bigint FROM orders WHERE "
        "number > ",
        last_matched_);
    ESCROW_ASSIGN_OR_RETURN(const SqlRows orders, control_.Query(sql.c_str()));
    Histogram from_begin;
    Histogram from_commit;
    for (int row = 0; row < orders.size(); ++row) {
      const std::int64_t number = orders.Bigint(row, 0);
      const auto arrival = arrived.find(number);
      if (arrival == arrived.end())
        return absl::DataLossError(absl::StrCat("order ", number, " was never delivered"));
      const auto since = [&](int column) {
        const WallTime then(std::chrono::microseconds(orders.Bigint(row, column)));
        // The clock may have been set back.
        return std::max(arrival->second, then) - then;
      };
      from_begin.Record(since(1));
      from_commit.Record(since(2));
      last_matched_ = std::max(last_matched_, number);
    }
    report.figures.push_back({"stored", static_cast<std::uint64_t>(orders.size())});
    report.figures.push_back({"delivered", std::uint64_t{arrived.size()}});
    report.AddLatencies(from_commit, "delivery_");
    report.AddLatencies(from_begin, "from_begin_");
    return absl::OkStatus();
  }

  const Workload& workload_;
  SqlLink& control_;
  const std::string filler_;
  Arrivals arrivals_;
  const std::unique_ptr<EventPath> path_;
  std::vector<SqlLink> links_;
  std::int64_t last_matched_ = 0;
};

absl::StatusOr<Report> WarmUpAndMeasure(ShopTurn turn, const std::string& connection_string,
                                        std::chrono::milliseconds duration) {
  ESCROW_RETURN_IF_ERROR(turn.Open(connection_string));
  ESCROW_RETURN_IF_ERROR(turn.Measure(duration / 10).status());
  return turn.Measure(duration);
}

}  // namespace

std::string Shop::Start() {
  if (!server_) {
    server_.emplace(options_.directory, launcher::Command{"--track_commit_timestamp=on"});
    // A server in use recycles its WAL files. Making new ones would cost the outbox more than the
    // guard.
    server_->Query(
        "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal() FROM generate_series(1, "
        "4)");
    server_->Query("CHECKPOINT");
  }
  return server_->Version();
}

absl::StatusOr<Report> Shop::Measure(std::unique_ptr<EventPath> path, const Workload& workload,
                                     std::chrono::milliseconds duration) {
  const std::string connection_string = server_->ConnectionString();
  ESCROW_ASSIGN_OR_RETURN(SqlLink control, SqlLink::Open(connection_string));
  ESCROW_ASSIGN_OR_RETURN(
      Report report,
      WarmUpAndMeasure(ShopTurn(std::move(path), workload, control), connection_string, duration));
  // So that the server has nothing left to write during another's turn.
  ESCROW_RETURN_IF_ERROR(control.Script("DROP SCHEMA public CASCADE; CREATE SCHEMA public"));
  ESCROW_RETURN_IF_ERROR(control.Script("CHECKPOINT"));
  return report;
}

}  // namespace escrow::bench
