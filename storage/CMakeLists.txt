escrow_library(escrow_storage
  coding.cc
  data_directory.cc
  file_system.cc
  index/index.cc
  index/index_layer.cc
  index/leveldb_store.cc
  log/batch.cc
  log/commit_log.cc
  log/commit_log_copies.cc
  log/commit_log_damage.cc
  log/damage_reports.cc
  log/log_tail.cc
  log/padding.cc
  log/segment.cc
  log/segment_reader.cc
  mend/inspect.cc
  mend/mend.cc
  mend/salvage.cc
  offline/log_patch.cc
  offline/log_walk.cc)
target_link_libraries(escrow_storage
  PUBLIC escrow_common absl::btree absl::function_ref
  PRIVATE absl::cord PkgConfig::glog PkgConfig::isal Escrow::leveldb Threads::Threads)
