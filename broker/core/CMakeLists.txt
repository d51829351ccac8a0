escrow_library(escrow_core
  checking.cc
  context.cc
  controls.cc
  core.cc
  dead_letters.cc
  deciding.cc
  filter/filter.cc
  filter/sql_parser.cc
  filter/sql_program.cc
  filter/sql_tokens.cc
  handout.cc
  ids.cc
  leasing.cc
  polling.cc
  reading.cc
  records.cc
  refusal.cc
  registering.cc
  releasing.cc
  retaining.cc
  sending.cc
  staging.cc
  topic_admin.cc
  transaction_views.cc
  validation.cc
  state/checkpoint.cc
  state/held.cc
  state/sequence_set.cc
  state/state.cc
  state/subscriptions.cc
  state/topics.cc
  state/transactions.cc)
target_link_libraries(escrow_core
  PUBLIC escrow_common escrow_records absl::btree absl::flat_hash_map absl::flat_hash_set
         absl::node_hash_map absl::inlined_vector
  PRIVATE absl::time PkgConfig::glog PkgConfig::xxhash)
