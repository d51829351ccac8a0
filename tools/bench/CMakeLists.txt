escrow_library(escrow_bench_lib
  batch.cc
  measure/histogram.cc measure/report.cc measure/run.cc
  txn/lag.cc txn/ledger.cc txn/remoting_link.cc txn/remoting_txn.cc txn/rocketmq_txn.cc
  txn/schedule.cc txn/txn.cc txn/verifier.cc)
target_link_libraries(escrow_bench_lib
  PUBLIC escrow_common escrow_sdk_common
  PRIVATE Escrow::producer Escrow::consumer absl::str_format
    escrow_remoting_frames escrow_rocketmq_protos Escrow::grpc)

escrow_library(escrow_bench_scale
  cluster.cc failover.cc large_state.cc
  broker/local_broker.cc broker/probe.cc
  scale/fixture.cc scale/load.cc scale/memory.cc scale/scale.cc scale/undecided.cc scale/volume.cc)
target_link_libraries(escrow_bench_scale
  PUBLIC escrow_bench_lib escrow_launcher
  PRIVATE Escrow::producer Escrow::consumer Escrow::databases escrow_services)
# The work is in the SDKs and the broker, and gRPC's headers take long to optimize.
target_compile_options(escrow_bench_scale PRIVATE -Og)

escrow_executable(escrow-bench main.cc)
target_link_libraries(escrow-bench PRIVATE
  escrow_bench_scale escrow_sdk_common CLI11::CLI11)
add_dependencies(escrow-bench escrow-broker)
# It only parses flags, and CLI11 takes long to optimize.
target_compile_options(escrow-bench PRIVATE -O1)

add_subdirectory(compare)
