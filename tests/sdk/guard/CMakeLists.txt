escrow_executable(guard-service programs/service.cc)
target_link_libraries(guard-service PRIVATE Escrow::producer Escrow::databases)
target_compile_options(guard-service PRIVATE -O0)

escrow_executable(sql-session programs/sql_session.cc)
target_link_libraries(sql-session PRIVATE Escrow::databases)

escrow_test(guard_test LABEL e2e ONE_PROCESS
  SOURCES
    ../fixture.cc
    bank_test.cc
    check_test.cc
    databases/database_test.cc
    databases/durability_test.cc
    databases/mysql_test.cc
    databases/pgbouncer_test.cc
    databases/postgres_test.cc
    databases/server_test.cc
    fixture.cc
    inbox/inbox_pruning_test.cc
    inbox/inbox_test.cc
    outbox_test.cc
    pause_test.cc
    pruning_test.cc
    recipe_test.cc
    run_test.cc
    scope_test.cc
  LINKS Escrow::consumer escrow_protos escrow_test_databases absl::flat_hash_map)
add_dependencies(guard_test bank escrow-bench escrowctl guard-service sql-session)
