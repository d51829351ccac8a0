escrow_executable(transactions-worker worker.cc)
target_link_libraries(transactions-worker PRIVATE Escrow::consumer)
target_compile_options(transactions-worker PRIVATE -O0)

escrow_test(transactions_test LABEL e2e ONE_PROCESS
  SOURCES ../fixture.cc programs_test.cc session_test.cc staged_test.cc tcc_test.cc
  LINKS Escrow::consumer escrow_protos escrow_test_databases absl::flat_hash_map)
add_dependencies(transactions_test escrow-bench transactions transactions-worker)
