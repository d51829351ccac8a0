escrow_test(relay_test LABEL e2e ONE_PROCESS
  SOURCES finishing_test.cc metrics_test.cc ordering_test.cc relay_test.cc
  LINKS escrow_test_databases escrow_services absl::strings nlohmann_json::nlohmann_json
        PkgConfig::httplib)
add_dependencies(relay_test escrowctl)
