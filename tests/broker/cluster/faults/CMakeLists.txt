escrow_library(escrow_test_faults
  faults.cc history.cc network.cc pace.cc rocketmq_load.cc saboteur.cc testbed.cc upgrade.cc workload.cc)
target_link_libraries(escrow_test_faults PUBLIC
  Escrow::producer Escrow::consumer escrow_test_cluster escrow_test_rocketmq_clients absl::str_format absl::time)
target_compile_options(escrow_test_faults PRIVATE -O0)
add_dependencies(escrow_test_faults escrowctl)

escrow_test(cluster_faults_test LABEL e2e SOURCES faults_test.cc history_test.cc LINKS escrow_test_faults)
add_dependencies(cluster_faults_test rocketmq_classic_5_programs)

add_test(NAME ClusterFaults.FailWithoutPartitions
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/no_partitions_test.sh" $<TARGET_FILE:cluster_faults_test>)
set_tests_properties(ClusterFaults.FailWithoutPartitions PROPERTIES LABELS e2e TIMEOUT 300)
