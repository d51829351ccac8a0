escrow_test(compare_test LABEL e2e
  SOURCES program_test.cc results_test.cc
  LINKS escrow_compare_lib escrow_test_support nlohmann_json::nlohmann_json)
add_dependencies(compare_test escrow-compare)
