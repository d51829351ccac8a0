// A PostgreSQL server on loopback and a temporary directory, which syncs every commit.
#pragma once

#include <string>

#include "tools/launcher/sandbox.h"

namespace escrow::bench {

// Everything here may throw what the launcher does.
class PostgresServer {
 public:
  // `settings` are more flags for `postgres`.
  explicit PostgresServer(const std::string& parent, const launcher::Command& settings = {});

  // With its name.
  std::string Version() const;
  // For libpq.
  std::string ConnectionString() const;
  // One of PostgreSQL's own programs, as the sandbox can run it against this server.
  launcher::Command Client(const std::string& program, launcher::Command arguments) const;
  std::string Query(const std::string& sql) const;
  const launcher::Sandbox& sandbox() const { return sandbox_; }

 private:
  launcher::Sandbox sandbox_;
  std::string port_;
  std::string password_;
};

}  // namespace escrow::bench
