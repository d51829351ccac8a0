escrow_sdk_library(escrow_producer
  src/check_pool.cc
  src/check_router.cc
  src/guard/background_pruner.cc
  src/guard/connection_pool.cc
  src/guard/decided_ids.cc
  src/guard/guard.cc
  src/guard/guard_core.cc
  src/guard/guard_table.cc
  src/guard/outbox.cc
  src/guard/outbox_drainer.cc
  src/guard/outbox_round.cc
  src/guard/outbox_table.cc
  src/prepared.cc
  src/producer.cc
  src/producer_core.cc
  src/send_buffer.cc
  src/staged_transaction.cc
  src/stager.cc
  src/tcc.cc)
escrow_publish(escrow_producer producer)
target_link_libraries(escrow_producer
  PUBLIC escrow_sdk_common
  PRIVATE escrow_sql escrow_common escrow_protos absl::flat_hash_map absl::flat_hash_set)
