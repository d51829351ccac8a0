escrow_test(sdk_unit_test LABEL unit
  SOURCES parts_test.cc request_table_test.cc
  LINKS Escrow::consumer escrow_bench_lib escrow_protos absl::flat_hash_map)

escrow_test(sdk_test LABEL e2e
  SOURCES
    attachment_test.cc
    bench_test.cc
    connection_test.cc
    fixture.cc
    message_features_test.cc
    pull_test.cc
    send_test.cc
    subscribe_test.cc
    transaction_test.cc
  LINKS Escrow::producer Escrow::consumer escrow_protos escrow_test_support absl::flat_hash_map)
add_dependencies(sdk_test escrow-bench)
