escrow_executable(escrow-conformance-adapter adapter/main.cc)
target_link_libraries(escrow-conformance-adapter PRIVATE
  Escrow::consumer Escrow::databases escrow_common nlohmann_json::nlohmann_json)

escrow_executable(escrow-conformance
  suite/adapter.cc
  suite/cases/bank_test.cc
  suite/cases/check_test.cc
  suite/cases/consumer_test.cc
  suite/cases/drainer_test.cc
  suite/cases/guard_test.cc
  suite/cases/inbox_test.cc
  suite/cases/lifetime_test.cc
  suite/cases/outbox_test.cc
  suite/cases/producer_test.cc
  suite/cases/servers_test.cc
  suite/cases/tables_test.cc
  suite/fixture.cc
  suite/inspector.cc
  suite/instance.cc
  suite/main.cc
  suite/messages.cc)
target_link_libraries(escrow-conformance PRIVATE
  Escrow::consumer escrow_common escrow_protos escrow_test_cluster escrow_test_databases
  absl::flat_hash_map GTest::gmock nlohmann_json::nlohmann_json PkgConfig::xxhash)
add_dependencies(escrow-conformance bank escrow-conformance-adapter)

foreach(program escrow-conformance escrow-conformance-adapter)
  target_compile_options(${program} PRIVATE -O0)
  target_link_options(${program} PRIVATE ${ESCROW_QUICK_LINKER})
endforeach()
