escrow_executable(escrow-sim
  clients/client.cc
  clients/consumer.cc
  clients/manager.cc
  clients/operator.cc
  clients/producer.cc
  clients/transformer.cc
  host.cc
  main.cc
  model/branches.cc
  model/groups.cc
  model/ledger.cc
  model/model.cc
  model/releases.cc
  network.cc
  scenario.cc
  simulation.cc
  world.cc)
target_link_libraries(escrow-sim PRIVATE escrow_runtime escrow_inline_host absl::str_format PkgConfig::glog)
set_target_properties(escrow-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

if(CMAKE_CXX_FLAGS_RELEASE MATCHES "-O0")
  set(seeds 40)
else()
  set(seeds 400 --require-coverage)
endif()
add_test(NAME Simulation.KeepsEveryPromise COMMAND escrow-sim --seeds ${seeds})
# In two processes, since the order of Abseil's hash tables differs from one to the next.
add_test(NAME Simulation.ASeedAlwaysGivesTheSameRun
  COMMAND sh -ec [[one=$("$0" --seeds 8); two=$("$0" --seeds 8); test "$one" = "$two"]] $<TARGET_FILE:escrow-sim>)
set_tests_properties(Simulation.KeepsEveryPromise Simulation.ASeedAlwaysGivesTheSameRun
  PROPERTIES LABELS unit TIMEOUT 300)
