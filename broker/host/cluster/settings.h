// What makes a broker a node of a cluster. See docs/cluster.md.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/address.h"

namespace escrow::host {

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

struct ClusterSettings {
  bool is_on() const { return !etcd.endpoints.empty(); }

  EtcdSettings etcd;
  std::string name = "escrow";
  std::string node;
  std::string secret_file;
  // Shown to nodes that ask for a client certificate, in place of --tls-cert.
  std::string cert;
  std::string key;
  std::size_t min_in_sync = 2;
  std::chrono::milliseconds replica_timeout = std::chrono::seconds(2);
  std::chrono::milliseconds leader_lease = std::chrono::seconds(3);
  bool refound = false;
};

struct Settings;

// Reads and validates every file that the cluster's settings name. It connects to nothing.
absl::Status CheckCluster(const Settings& settings);

struct EtcdEndpoint {
  Address address;
  bool uses_tls = false;
};
absl::StatusOr<std::vector<EtcdEndpoint>> EndpointsOf(const EtcdSettings& settings);

// Both leave out the white space at the file's end.
absl::StatusOr<std::string> ReadEtcdPassword(const EtcdSettings& settings);
absl::StatusOr<std::string> ReadClusterSecret(const ClusterSettings& settings);

}  // namespace escrow::host
