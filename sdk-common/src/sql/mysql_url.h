#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace escrow::sdk {

struct MySqlAddress {
  std::string user;
  std::string password;
  std::string host;
  unsigned port = 3306;
  std::string database;
};

// See `MySqlDatabase::Open`. The error never quotes the URL, which may hold a password.
absl::StatusOr<MySqlAddress> ParseMySqlUrl(const std::string& url);

}  // namespace escrow::sdk
