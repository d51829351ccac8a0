escrow_test(compare_test LABEL e2e
  SOURCES program_test.cc remoting_test.cc results_test.cc
  LINKS escrow_bench_scale escrow_compare_lib escrow_remoting_frames escrow_test_support
    nlohmann_json::nlohmann_json)
add_dependencies(compare_test escrow-bench escrow-compare)
