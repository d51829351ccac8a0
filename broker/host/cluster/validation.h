// Checks the settings of a node, and reads the files that they name.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "broker/host/config/settings.h"

namespace escrow::host {

// For a single broker too.
absl::Status CheckClientAddress(const Settings& settings);

// Reads and validates every file that the cluster's settings name. It connects to nothing.
absl::Status CheckCluster(const Settings& settings);

// Both leave out the white space at the file's end.
absl::StatusOr<std::string> ReadEtcdPassword(const EtcdSettings& settings);
absl::StatusOr<std::string> ReadClusterSecret(const ClusterSettings& settings);

}  // namespace escrow::host
