// The certificate and key that the broker shows to clients that speak TLS.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace escrow::host {

// All in PEM.
struct TlsIdentity {
  std::string certificates;
  std::string key;
  // Those who may sign clients' certificates. Empty if none is asked for.
  std::string client_authorities;
};

// Takes a regular file of up to 4 MiB.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

// Fails unless one of the file's certificates is valid now.
absl::StatusOr<std::string> LoadAuthorities(const std::string& file);

// Fails unless the key is that of the first certificate, and all of them are valid now.
absl::StatusOr<TlsIdentity> LoadTlsIdentity(const std::string& certificate_file,
                                            const std::string& key_file);

// The self-signed one in `directory`, which is made on first use.
absl::StatusOr<TlsIdentity> OwnTlsIdentity(const std::string& directory);

// The SHA-256 of the first certificate. Empty if there is none.
std::string FingerprintOf(const std::string& pem);

// When the certificates end, in Unix milliseconds, earliest first.
std::vector<std::int64_t> ExpiriesOf(const std::string& pem);

}  // namespace escrow::host
