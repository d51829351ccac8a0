// RabbitMQ's transactions, on a server of its own.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/compare/contenders/amqp_link.h"
#include "tools/bench/compare/contenders/contenders.h"
#include "tools/bench/compare/contenders/rabbitmq_load.h"
#include "tools/bench/compare/contenders/rabbitmq_server.h"

namespace escrow::bench {
namespace {

class RabbitMq final : public Contender {
 public:
  RabbitMq(const CompareOptions& options, Table table) : options_(options), table_(table) {}

  Label label() const override {
    if (table_ == Table::kClassic) {
      return {"rabbitmq", "RabbitMQ tx",
              "publishes one persistent message to a durable classic queue and awaits `tx.commit`, "
              "on each connection, with the server's default settings."};
    }
    return {
        "rabbitmq", "RabbitMQ tx",
        "publishes one persistent message to a durable classic queue and awaits `tx.commit`, on a "
        "channel for each transaction in flight, with the server's default settings. That is one "
        "round trip and one sync, with no half. Its consumer acknowledges 128 at a time, and a "
        "message that is acknowledged first need not be synced. The channels get a short trial on "
        "one connection (4 for 4,096), on eight times as many, and on one each (256 at most)."};
  }

  bool Takes(const Workload& workload) const override {
    return workload.rate == 0 && !workload.java;
  }

  absl::StatusOr<std::string> Start() override {
    server_.emplace(options_.directory);
    ESCROW_ASSIGN_OR_RETURN(const AmqpLink link, AmqpLink::Open(server_->port()));
    // Erlang loads code on its first use, which no turn should pay for.
    ESCROW_RETURN_IF_ERROR(
        LoadRabbitMq(server_->port(), {.in_flight = 8, .consume = true}, 1, options_.duration / 4)
            .status());
    return "RabbitMQ " + link.ServerVersion();
  }

  std::vector<Variant> VariantsFor(const Workload& workload) const override {
    const auto on = [](std::uint32_t connections) {
      return Variant{connections,
                     absl::StrCat(connections, connections == 1 ? " connection" : " connections")};
    };
    if (workload.connections > 1 || workload.in_flight == 1) return {on(workload.connections)};
    // The server allows a connection 2,047 channels.
    const std::uint32_t fewest = (workload.in_flight + 1023) / 1024;
    return {on(fewest), on(8 * fewest), on(std::min(workload.in_flight, 256U))};
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& variant,
                                 std::chrono::milliseconds duration) override {
    return LoadRabbitMq(server_->port(), workload, variant.setting, duration);
  }

 private:
  const CompareOptions& options_;
  const Table table_;
  std::optional<RabbitMqServer> server_;
};

}  // namespace

std::unique_ptr<Contender> NewRabbitMq(const CompareOptions& options, Table table) {
  return std::make_unique<RabbitMq>(options, table);
}

}  // namespace escrow::bench
