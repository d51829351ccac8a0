#include "tools/bench/compare/contenders/rabbitmq_server.h"

#include "absl/strings/str_cat.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {

RabbitMqServer::RabbitMqServer(const std::string& parent) : sandbox_(parent, WasInterrupted) {
  const std::string address = sandbox_.ReserveAddress();
  const std::string mapper = sandbox_.ReserveAddress();
  const std::string mapper_port = launcher::PortNumberOf(mapper);
  const std::string erlang_port = launcher::PortNumberOf(sandbox_.ReserveAddress());
  port_ = std::stoi(launcher::PortNumberOf(address));
  // Erlang would start its port mapper as a daemon, which outlives it.
  sandbox_.Serve({"epmd", "-address", "127.0.0.1", "-port", mapper_port},
                 [&] { return launcher::ConnectToLoopback(mapper).valid(); });
  sandbox_.Write("rabbitmq.conf",
                 "listeners.tcp.1 = " + address +
                     "\nlog.console = true\nlog.console.level = error\nlog.file = false\n");
  sandbox_.Serve(ServerCommand(erlang_port, mapper_port),
                 [&] { return launcher::ConnectToLoopback(address).valid(); });
}

// Every file that it would look for in /etc or /var is in the sandbox.
launcher::Command RabbitMqServer::ServerCommand(const std::string& erlang_port,
                                                const std::string& mapper_port) const {
  const auto file = [this](const char* variable, const char* name) {
    return absl::StrCat("RABBITMQ_", variable, "=", (sandbox_.path() / name).string());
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

}  // namespace escrow::bench
