// RabbitMQ's transactions, on a server of its own.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/compare/contenders/amqp_link.h"
#include "tools/bench/compare/contenders/contenders.h"
#include "tools/bench/compare/contenders/rabbitmq_load.h"
#include "tools/bench/measure/run.h"
#include "tools/launcher/sandbox.h"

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
    sandbox_.emplace(options_.directory, WasInterrupted);
    const std::string address = sandbox_->ReserveAddress();
    const std::string mapper = sandbox_->ReserveAddress();
    const std::string mapper_port = launcher::PortNumberOf(mapper);
    const std::string erlang_port = launcher::PortNumberOf(sandbox_->ReserveAddress());
    port_ = std::stoi(launcher::PortNumberOf(address));
    // Erlang would start its port mapper as a daemon, which outlives it.
    sandbox_->Serve({"epmd", "-address", "127.0.0.1", "-port", mapper_port},
                    [&] { return launcher::ConnectToLoopback(mapper).valid(); });
    sandbox_->Write("rabbitmq.conf",
                    "listeners.tcp.1 = " + address +
                        "\nlog.console = true\nlog.console.level = error\nlog.file = false\n");
    sandbox_->Serve(ServerCommand(erlang_port, mapper_port),
                    [&] { return launcher::ConnectToLoopback(address).valid(); });
    ESCROW_ASSIGN_OR_RETURN(const AmqpLink link, AmqpLink::Open(port_));
    // Erlang loads code on its first use, which no turn should pay for.
    ESCROW_RETURN_IF_ERROR(
        LoadRabbitMq(port_, {.in_flight = 8, .consume = true}, 1, options_.duration / 4).status());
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
    return LoadRabbitMq(port_, workload, variant.setting, duration);
  }

 private:
  // Every file that it would look for in /etc or /var is in the sandbox.
  launcher::Command ServerCommand(const std::string& erlang_port,
                                  const std::string& mapper_port) const {
    const auto file = [this](const char* variable, const char* name) {
      return absl::StrCat("RABBITMQ_", variable, "=", (sandbox_->path() / name).string());
    };
    // What Debian has on the PATH switches to the system's own user and directories.
    const std::string script = "/usr/lib/rabbitmq/bin/rabbitmq-server";
    return {file("CONF_ENV_FILE", "absent"), file("CONFIG_FILE", "rabbitmq.conf"),
            file("CONFIG_FILES", "absent"), file("ADVANCED_CONFIG_FILE", "absent.config"),
            file("ENABLED_PLUGINS_FILE", "plugins"), file("MNESIA_BASE", "data"),
            file("LOG_BASE", "logs"), "RABBITMQ_NODENAME=bench@localhost",
            absl::StrCat("RABBITMQ_DIST_PORT=", erlang_port),
            absl::StrCat("ERL_EPMD_PORT=", mapper_port), "ERL_EPMD_ADDRESS=127.0.0.1",
            "ERL_FLAGS=-start_epmd false -noinput -kernel inet_dist_use_interface {127,0,0,1}",
            // With this the script becomes the server, and does not run it as a child.
            "RABBITMQ_ALLOW_INPUT=1", std::filesystem::exists(script) ? script : "rabbitmq-server"};
  }

  const CompareOptions& options_;
  const Table table_;
  std::optional<launcher::Sandbox> sandbox_;
  int port_ = 0;
};

}  // namespace

std::unique_ptr<Contender> NewRabbitMq(const CompareOptions& options, Table table) {
  return std::make_unique<RabbitMq>(options, table);
}

}  // namespace escrow::bench
