escrow_executable(escrow-sim
  clients/client.cc
  clients/consumer.cc
  clients/group_operator.cc
  clients/manager.cc
  clients/operator.cc
  clients/producer.cc
  clients/queue_consumer.cc
  clients/queue_operator.cc
  clients/transformer.cc
  clients/visitor.cc
  cluster/ambushes.cc
  cluster/bit_rot.cc
  cluster/checks.cc
  cluster/cluster.cc
  cluster/cluster_operator.cc
  cluster/deployment.cc
  cluster/disk_losses.cc
  cluster/drills.cc
  cluster/etcd.cc
  cluster/faults.cc
  cluster/node_host.cc
  cluster/peer_network.cc
  cluster/witness.cc
  host.cc
  main.cc
  model/branches.cc
  model/claims.cc
  model/debts.cc
  model/expiry.cc
  model/groups.cc
  model/ledger.cc
  model/model.cc
  model/owners.cc
  model/queue_locks.cc
  model/queue_retries.cc
  model/queues.cc
  model/releases.cc
  model/traces.cc
  network.cc
  scenario.cc
  simulation.cc
  world.cc)
target_link_libraries(escrow-sim PRIVATE escrow_cluster escrow_inline_host absl::str_format CLI11::CLI11 PkgConfig::glog)
escrow_use_tcmalloc(escrow-sim)
set_target_properties(escrow-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

if(ESCROW_SANITIZE)
  set(seeds 10)
  set(cluster_seeds 2)
elseif(CMAKE_CXX_FLAGS_RELEASE MATCHES "-O0")
  set(seeds 40)
  set(cluster_seeds 6)
else()
  set(seeds 400 --require-coverage)
  set(cluster_seeds 150 --require-coverage)
endif()
add_test(NAME Simulation.KeepsEveryPromise COMMAND escrow-sim --seeds ${seeds})
add_test(NAME Simulation.AClusterKeepsEveryPromise COMMAND escrow-sim --cluster --seeds ${cluster_seeds})
set_tests_properties(Simulation.KeepsEveryPromise Simulation.AClusterKeepsEveryPromise
  PROPERTIES LABELS unit TIMEOUT 300 COST 60)
if(ESCROW_SANITIZE)
  return()
endif()

add_test(NAME Simulation.PlantedBugsStillApply COMMAND "${PROJECT_SOURCE_DIR}/tools/plant-bugs.sh" --check)
set_tests_properties(Simulation.PlantedBugsStillApply PROPERTIES LABELS unit TIMEOUT 60)

# In two processes, since the order of Abseil's hash tables differs from one to the next.
set(twice sh -ec [[one=$("$0" "$@") && two=$("$0" "$@") && test "$one" = "$two"]] $<TARGET_FILE:escrow-sim>)
add_test(NAME Simulation.ASeedAlwaysGivesTheSameRun COMMAND ${twice} --seeds 8)
add_test(NAME Simulation.ASeedAlwaysGivesTheSameRunOfACluster COMMAND ${twice} --cluster --seeds 3)
set_tests_properties(Simulation.ASeedAlwaysGivesTheSameRun Simulation.ASeedAlwaysGivesTheSameRunOfACluster
  PROPERTIES LABELS unit TIMEOUT 300)
