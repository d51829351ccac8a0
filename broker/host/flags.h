// The broker's settings, from its command line, its environment and its configuration file.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "broker/host/access_settings.h"
#include "broker/host/client_limits.h"
#include "broker/host/cluster/settings.h"
#include "broker/runtime/options.h"
#include "common/address.h"

namespace escrow::host {

struct Settings {
  std::string data_dir;
  std::string listen = "127.0.0.1:8081";
  std::optional<Address> advertise;
  std::optional<Address> metrics_listen;
  // Set by --check-config: the settings that were given, as TOML, each with its source.
  std::optional<std::string> report;
  AccessSettings access;
  ClientLimits clients;
  ClusterSettings cluster;
  runtime::Options runtime;
};

// Gives the settings, or the exit code once help, the version or a mistake has been printed.
std::variant<Settings, int> ParseFlags(int argc, char** argv);

}  // namespace escrow::host
