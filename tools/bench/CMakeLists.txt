escrow_library(escrow_bench_lib auditor.cc histogram.cc ledger.cc report.cc run.cc txn.cc)
target_link_libraries(escrow_bench_lib
  PUBLIC escrow_common
  PRIVATE Escrow::producer Escrow::consumer absl::str_format)

escrow_executable(escrow-bench main.cc)
target_link_libraries(escrow-bench PRIVATE
  escrow_bench_lib escrow_sdk_common absl::synchronization CLI11::CLI11)
# It only parses flags, and CLI11 takes long to optimize.
target_compile_options(escrow-bench PRIVATE -O1)
