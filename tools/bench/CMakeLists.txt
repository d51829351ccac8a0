escrow_library(escrow_bench_lib
  auditor.cc batch.cc grpc_tuning.cc histogram.cc lag.cc ledger.cc report.cc rocketmq_txn.cc run.cc
  schedule.cc txn.cc)
target_link_libraries(escrow_bench_lib
  PUBLIC escrow_common escrow_sdk_common
  PRIVATE Escrow::producer Escrow::consumer absl::str_format absl::synchronization
    escrow_rocketmq_protos Escrow::grpc)

escrow_library(escrow_bench_scale
  child.cc cluster.cc failover.cc local_cluster.cc
  scale/broker_child.cc scale/load.cc scale/memory.cc scale/probe.cc scale/scale.cc scale/stage.cc
  scale/undecided.cc scale/volume.cc)
target_link_libraries(escrow_bench_scale
  PUBLIC escrow_bench_lib
  PRIVATE Escrow::producer Escrow::consumer Escrow::databases escrow_services)
# The work is in the SDKs and the broker, and gRPC's headers take long to optimize.
target_compile_options(escrow_bench_scale PRIVATE -Og)

escrow_executable(escrow-bench main.cc)
target_link_libraries(escrow-bench PRIVATE
  escrow_bench_scale escrow_sdk_common CLI11::CLI11)
add_dependencies(escrow-bench escrow-broker)
# It only parses flags, and CLI11 takes long to optimize.
target_compile_options(escrow-bench PRIVATE -O1)
# The load shares its cores with the broker.
escrow_use_tcmalloc(escrow-bench)

add_subdirectory(compare)
