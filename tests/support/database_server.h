// Real PostgreSQL and MariaDB servers, on loopback and in temporary directories.
//
// Starting one takes seconds, so a test program shares one of each among its cases, and is declared
// with `escrow_test(... ONE_PROCESS)`.
#pragma once

#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "escrow/database.h"
#include "tests/support/loopback.h"
#include "tests/support/temp_dir.h"

namespace escrow {

// For the names of parameterized tests: "Postgres", "MariaDb" or "Sqlite".
void PrintTo(Dialect dialect, std::ostream* out);

}  // namespace escrow

namespace escrow::testing {

// A new, empty database. Its server is started when first needed, and ends with the program.
// Everything here throws if it fails, which fails the test.
class TestDatabase {
 public:
  explicit TestDatabase(Dialect dialect);

  // For `OpenDatabase`. The user may do anything, and needs no password.
  std::string url() const { return UrlVia(address_); }
  // The server's "127.0.0.1:PORT", and the URL that leads through a proxy before it.
  const std::string& address() const { return address_; }
  std::string UrlVia(const std::string& address) const;
  // The database's name on its server, or SQLite's path.
  const std::string& name() const { return name_; }

  std::unique_ptr<Database> Connect() const;

  // Runs a statement on a connection of its own, and gives the first column. NULL reads "NULL".
  std::vector<std::string> Query(const std::string& sql,
                                 const std::vector<std::string>& parameters = {}) const;

 private:
  Dialect dialect_;
  std::string address_;
  std::string name_;
};

// The URL without the options that only libpq knows, for other languages' drivers.
std::string PortableUrl(const std::string& url);

// A hot standby that holds what the PostgreSQL server has now. Gives its address.
std::string StartPostgresStandby();

// One more MariaDB server, with flags of its own. Gives its address.
std::string StartMariaDbWith(const std::vector<std::string>& flags);

}  // namespace escrow::testing
