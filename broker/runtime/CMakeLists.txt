escrow_library(escrow_runtime
  checkpointer.cc
  group_commit.cc
  index/index_writer.cc
  index/indexed_history.cc
  index/indexing.cc
  index/retry_filter.cc
  index/timeline.cc
  index/trails.cc
  observe/counters.cc
  observe/event_log.cc
  read/catch_up_pacer.cc
  read/filter_runner.cc
  read/loader.cc
  read/loading.cc
  read/log_export.cc
  recovery.cc
  replayer.cc
  retention/disk_gauge.cc
  retention/free_space.cc
  retention/relocator.cc
  retention/retention.cc
  retention/segment_deleter.cc
  runtime.cc)
target_link_libraries(escrow_runtime
  PUBLIC escrow_core escrow_storage absl::any_invocable
  PRIVATE PkgConfig::glog PkgConfig::xxhash)
