#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace escrow::sdk {

// MySQL's own modes, weakest first.
enum class SslMode : std::uint8_t { kDisabled, kPreferred, kRequired, kVerifyCa, kVerifyIdentity };

struct MySqlAddress {
  std::string user;
  std::string password;
  std::string host;
  unsigned port = 3306;
  std::string database;
  SslMode ssl_mode = SslMode::kVerifyIdentity;
  // Paths, or empty.
  std::string ssl_ca;
  std::string ssl_cert;
  std::string ssl_key;
};

// See `MySqlDatabase::Open`. The error never quotes the URL, which may hold a password.
absl::StatusOr<MySqlAddress> ParseMySqlUrl(const std::string& url);

}  // namespace escrow::sdk
