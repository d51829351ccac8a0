// A real PgBouncer, from Debian's pgbouncer.
#pragma once

#include <string>

#include "tests/support/database_server.h"
#include "tools/launcher/sandbox.h"

namespace escrow::testing {

// Pools one PostgreSQL database in transaction mode. With one server connection, every client sees
// the session state that another leaves behind, and waits while another is in a transaction.
class PgBouncer {
 public:
  // Returns once it serves, or throws.
  explicit PgBouncer(const TestDatabase& database, int server_connections = 1);

  // For `OpenDatabase`.
  const std::string& url() const { return url_; }
  const std::string& address() const { return address_; }

 private:
  launcher::Sandbox sandbox_;
  const std::string address_ = sandbox_.ReserveAddress();
  const std::string url_;
};

}  // namespace escrow::testing
