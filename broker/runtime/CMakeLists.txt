escrow_library(escrow_runtime
  commentary.cc
  group_commit.cc
  index_writer.cc
  indexed_history.cc
  indexing.cc
  loading.cc
  recovery.cc
  runtime.cc)
target_link_libraries(escrow_runtime
  PUBLIC escrow_core escrow_storage absl::any_invocable
  PRIVATE PkgConfig::glog)
