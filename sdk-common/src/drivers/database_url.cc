#include "escrow/database_url.h"

#include <string_view>

#include "absl/strings/str_cat.h"

#ifdef ESCROW_HAS_POSTGRES
#include "escrow/postgres.h"
#endif
#ifdef ESCROW_HAS_MYSQL
#include "escrow/mysql.h"
#endif
#ifdef ESCROW_HAS_SQLITE
#include "escrow/sqlite.h"
#endif

namespace escrow {
namespace {

[[maybe_unused]] absl::Status NotBuilt(absl::string_view database, absl::string_view package) {
  return absl::InvalidArgumentError(absl::StrCat("this build has no support for ", database,
                                                 "; install ", package, " and build again"));
}

}  // namespace

OpenedDatabase OpenDatabase(const std::string& url) {
  if (url.starts_with("postgresql://") || url.starts_with("postgres://")) {
#ifdef ESCROW_HAS_POSTGRES
    return PostgresDatabase::Open(url);
#else
    return NotBuilt("PostgreSQL", "libpq-dev");
#endif
  }
  if (url.starts_with("mysql://") || url.starts_with("mariadb://")) {
#ifdef ESCROW_HAS_MYSQL
    return MySqlDatabase::Open(url);
#else
    return NotBuilt("MySQL", "libmariadb-dev");
#endif
  }
  if (constexpr std::string_view kScheme = "sqlite:"; url.starts_with(kScheme)) {
#ifdef ESCROW_HAS_SQLITE
    return SqliteDatabase::Open(url.substr(kScheme.size()));
#else
    return NotBuilt("SQLite", "libsqlite3-dev");
#endif
  }
  return absl::InvalidArgumentError(
      "the database's URL must begin with postgresql://, mysql:// or sqlite:");
}

}  // namespace escrow
