escrow_library(escrow_core
  checking.cc
  context.cc
  controls.cc
  core.cc
  deciding.cc
  ids.cc
  leasing.cc
  polling.cc
  reading.cc
  records.cc
  refusal.cc
  retaining.cc
  sending.cc
  topic_admin.cc
  transaction_views.cc
  validation.cc
  state/checkpoint.cc
  state/sequence_set.cc
  state/state.cc
  state/subscriptions.cc
  state/topics.cc
  state/transactions.cc)
target_link_libraries(escrow_core
  PUBLIC escrow_common escrow_records absl::btree absl::flat_hash_map absl::flat_hash_set
         absl::node_hash_map absl::inlined_vector
  PRIVATE absl::time PkgConfig::glog)
