// A service that places orders in PostgreSQL. Only the way of its events to the consumer differs
// between the contenders.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/bench/compare/contenders/postgres_server.h"
#include "tools/bench/compare/orders/arrivals.h"
#include "tools/bench/compare/orders/sql_link.h"
#include "tools/bench/compare/plan.h"
#include "tools/bench/measure/report.h"

namespace escrow::bench {

// Takes each order's event to a consumer, which adds it to the turn's `Arrivals`.
class EventPath {
 public:
  // Inserts an order in the open transaction, and gives its event. `BigintOf` that is its number.
  using Work = std::function<absl::StatusOr<std::string>()>;

  EventPath() = default;
  EventPath(const EventPath&) = delete;
  EventPath& operator=(const EventPath&) = delete;
  virtual ~EventPath() = default;

  // Makes its tables, and starts its consumer. `arrivals` outlasts this object.
  virtual absl::Status Open(const std::string& connection_string, Arrivals& arrivals) = 0;
  // For each of the service's connections, before its first order.
  virtual absl::Status Prepare(SqlLink& /*db*/) { return absl::OkStatus(); }
  // One transaction, from BEGIN to COMMIT. Called by many threads.
  virtual absl::Status Place(SqlLink& db, const Work& work) = 0;
  // Once all events have arrived, waits for what it has yet to write to the database for them.
  virtual absl::Status Settle(SqlLink& db) = 0;
};

// The one PostgreSQL server of all contenders.
class Shop {
 public:
  explicit Shop(const CompareOptions& options) : options_(options) {}

  // Gives the server's version. Only the first call starts it.
  std::string Start();
  // One turn on new tables, after a short warm-up.
  absl::StatusOr<Report> Measure(std::unique_ptr<EventPath> path, const Workload& workload,
                                 std::chrono::milliseconds duration);

 private:
  const CompareOptions& options_;
  std::optional<PostgresServer> server_;
};

}  // namespace escrow::bench
