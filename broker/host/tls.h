// The certificate and key that the broker shows to clients that speak TLS.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace escrow::host {

// Both in PEM.
struct TlsIdentity {
  std::string certificates;
  std::string key;
};

// Fails unless the key is that of the first certificate.
absl::StatusOr<TlsIdentity> LoadTlsIdentity(const std::string& certificate_file,
                                            const std::string& key_file);

// The self-signed one in `directory`, which is made on first use.
absl::StatusOr<TlsIdentity> OwnTlsIdentity(const std::string& directory);

}  // namespace escrow::host
