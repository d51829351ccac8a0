# The database components: Escrow::postgres, Escrow::mysql and Escrow::sqlite. Escrow::databases
# opens any of those that are built by URL, and defines ESCROW_HAS_<NAME> for each.

escrow_sdk_library(escrow_sql
  src/sql/durability.cc
  src/sql/inbox_table.cc
  src/drivers/keepalive.cc
  src/sql/key_table.cc
  src/sql/pruning.cc
  src/sql/sql_transaction.cc
  src/drivers/statement.cc)
target_link_libraries(escrow_sql PUBLIC escrow_sdk_common absl::strings)

escrow_sdk_library(escrow_databases src/drivers/database_url.cc)
escrow_publish(escrow_databases databases)
target_link_libraries(escrow_databases PUBLIC escrow_sql)

# escrow_database(NAME debian-package source...)
function(escrow_database name package)
  string(TOUPPER ${name} upper)
  set(ESCROW_WITH_${upper} AUTO CACHE STRING "Build Escrow::${name}: ON, OFF, or AUTO if ${package} is there")
  if(ESCROW_WITH_${upper})
    cmake_language(CALL escrow_find_for_${name})
  endif()
  if(NOT TARGET PkgConfig::escrow_${name})
    if(ESCROW_BUILD_TESTS OR (ESCROW_WITH_${upper} AND NOT ESCROW_WITH_${upper} STREQUAL AUTO))
      message(FATAL_ERROR "This build needs Escrow::${name}. Install ${package}, and leave ESCROW_WITH_${upper} on.")
    endif()
    return()
  endif()
  escrow_sdk_library(escrow_${name} ${ARGN})
  escrow_publish(escrow_${name} ${name})
  target_link_libraries(escrow_${name} PUBLIC escrow_sql PkgConfig::escrow_${name} PRIVATE escrow_common)
  target_link_libraries(escrow_databases PUBLIC escrow_${name})
  target_compile_definitions(escrow_databases PUBLIC ESCROW_HAS_${upper})
endfunction()

escrow_database(postgres libpq-dev src/drivers/postgres.cc src/drivers/postgres_statements.cc)
escrow_database(mysql libmariadb-dev src/drivers/mysql.cc src/drivers/mysql_url.cc)
escrow_database(sqlite libsqlite3-dev src/drivers/sqlite.cc)
