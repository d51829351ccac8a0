escrow_test(cluster_test LABEL e2e
  SOURCES basic_test.cc
  LINKS Escrow::producer Escrow::consumer escrow_test_cluster nlohmann_json::nlohmann_json)
add_dependencies(cluster_test escrowctl)
