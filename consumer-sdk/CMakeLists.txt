escrow_library(escrow_consumer
  src/backlog.cc
  src/commands.cc
  src/consumer.cc
  src/inbox.cc
  src/pipeline.cc
  src/processor.cc
  src/subscriber.cc
  src/subscription.cc
  src/tcc_participant.cc
  src/transacted_session.cc)
add_library(Escrow::consumer ALIAS escrow_consumer)
target_include_directories(escrow_consumer PUBLIC include)
target_link_libraries(escrow_consumer
  PUBLIC escrow_producer
  PRIVATE escrow_sql PkgConfig::xxhash escrow_common escrow_protos absl::flat_hash_map)

# The SDKs may go into a shared library. No program replaces their functions, so these still inline.
foreach(target escrow_common escrow_protos escrow_sdk_common escrow_sql escrow_producer escrow_consumer)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()
