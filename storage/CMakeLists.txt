escrow_library(escrow_storage
  batch.cc
  coding.cc
  commit_log.cc
  commit_log_copies.cc
  data_directory.cc
  file_system.cc
  index.cc
  index_layer.cc
  leveldb_store.cc
  log_surgery.cc
  log_tail.cc
  log_walk.cc
  padding.cc
  segment.cc
  segment_reader.cc)
target_link_libraries(escrow_storage
  PUBLIC escrow_common absl::btree absl::function_ref
  PRIVATE PkgConfig::glog PkgConfig::isal Escrow::leveldb Threads::Threads)
