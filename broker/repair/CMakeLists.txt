# Reads and mends a data directory without a broker.
escrow_library(escrow_repair log_analysis.cc repair.cc repair_plan.cc)
target_link_libraries(escrow_repair PUBLIC escrow_core escrow_storage absl::time)
target_compile_options(escrow_repair PRIVATE -Og)
