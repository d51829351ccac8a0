# The database components: Escrow::postgres, Escrow::mysql and Escrow::sqlite. Escrow::databases
# opens any of those that are built by URL, and defines ESCROW_HAS_<NAME> for each.

escrow_library(escrow_sql src/sql/key_table.cc src/sql/sql_transaction.cc src/sql/statement.cc)
target_link_libraries(escrow_sql PUBLIC escrow_sdk_common absl::strings)

escrow_library(escrow_databases src/sql/database_url.cc)
add_library(Escrow::databases ALIAS escrow_databases)
target_link_libraries(escrow_databases PUBLIC escrow_sql)

# escrow_database(NAME pkg-config-module debian-package source...)
function(escrow_database name module package)
  string(TOUPPER ${name} upper)
  set(ESCROW_WITH_${upper} AUTO CACHE STRING "Build Escrow::${name}: ON, OFF, or AUTO if ${module} is found")
  if(ESCROW_WITH_${upper})
    pkg_check_modules(escrow_${module} QUIET IMPORTED_TARGET ${module})
  endif()
  if(NOT TARGET PkgConfig::escrow_${module})
    if(ESCROW_BUILD_TESTS OR (ESCROW_WITH_${upper} AND NOT ESCROW_WITH_${upper} STREQUAL AUTO))
      message(FATAL_ERROR "This build needs Escrow::${name}. Install ${package}, and leave ESCROW_WITH_${upper} on.")
    endif()
    return()
  endif()
  escrow_library(escrow_${name} ${ARGN})
  add_library(Escrow::${name} ALIAS escrow_${name})
  target_link_libraries(escrow_${name} PUBLIC escrow_sql PkgConfig::escrow_${module})
  target_link_libraries(escrow_databases PUBLIC escrow_${name})
  target_compile_definitions(escrow_databases PUBLIC ESCROW_HAS_${upper})
endfunction()

escrow_database(postgres libpq libpq-dev src/sql/postgres.cc)
escrow_database(mysql libmariadb libmariadb-dev src/sql/mysql.cc src/sql/mysql_url.cc)
escrow_database(sqlite sqlite3 libsqlite3-dev src/sql/sqlite.cc)
