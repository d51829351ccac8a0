#include "tests/support/pgbouncer.h"

#include "absl/strings/substitute.h"
#include "escrow/database_url.h"

namespace escrow::testing {
namespace {

constexpr absl::string_view kPgBouncerIni = R"([databases]
$0 = host=127.0.0.1 port=$1 user=postgres

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $2
unix_socket_dir =
auth_type = any
ignore_startup_parameters = extra_float_digits
pool_mode = transaction
default_pool_size = $3
)";

}  // namespace

PgBouncer::PgBouncer(const TestDatabase& database, int server_connections)
    : url_(database.UrlVia(address_)) {
  sandbox_.Write("pgbouncer.ini",
                 absl::Substitute(kPgBouncerIni, database.name(), PortNumberOf(database.address()),
                                  PortNumberOf(address()), server_connections));
  sandbox_.Serve({"/usr/sbin/pgbouncer", "pgbouncer.ini"},
                 [this] { return OpenDatabase(url_).ok(); });
}

}  // namespace escrow::testing
