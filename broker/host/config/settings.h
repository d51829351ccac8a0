// Everything that an operator can set. `escrow-broker --help` describes each.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "broker/host/config/client_limits.h"
#include "broker/runtime/options.h"
#include "common/address.h"

namespace escrow::host {

// Who may connect, and how. See docs/security.md.
struct AccessSettings {
  std::string access_file;
  bool allow_anonymous = false;
  // Both or neither.
  std::string tls_cert;
  std::string tls_key;
  // What a node shows to other nodes, if not those. Both or neither.
  std::string cluster_cert;
  std::string cluster_key;
  // Set for mutual TLS, which implies `require_tls`.
  std::string tls_client_ca;
  bool require_tls = false;
  // Without it, access keys beyond loopback imply `require_tls` too.
  bool allow_plaintext = false;
};

struct EtcdSettings {
  // Each is HOST:PORT, with or without http:// or https://.
  std::vector<std::string> endpoints;
  std::string ca;
  // Both or neither, as are the next two.
  std::string cert;
  std::string key;
  std::string user;
  std::string password_file;
};

// What makes a broker a node of a cluster. See docs/cluster.md.
struct ClusterSettings {
  bool is_on() const { return !etcd.endpoints.empty(); }

  EtcdSettings etcd;
  std::string name = "escrow";
  std::string node;
  std::string secret_file;
  std::size_t min_in_sync = 2;
  std::chrono::milliseconds replica_timeout = std::chrono::seconds(2);
  std::chrono::milliseconds leader_lease = std::chrono::seconds(3);
  std::uint64_t scrub_rate = 8 * kMiB;
  std::chrono::milliseconds scrub_period = std::chrono::hours(24);
};

struct Settings {
  std::string data_dir;
  std::string listen = "127.0.0.1:8081";
  std::optional<Address> advertise;
  std::optional<Address> client_address;
  std::optional<Address> metrics_listen;
  // Set by --check-config: the settings that were given, as TOML, each with its source.
  std::optional<std::string> report;
  AccessSettings access;
  ClientLimits clients;
  ClusterSettings cluster;
  runtime::Options runtime;
};

}  // namespace escrow::host
