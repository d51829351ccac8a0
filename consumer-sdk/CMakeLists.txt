escrow_sdk_library(escrow_consumer
  src/consuming/attachment.cc
  src/consuming/commands.cc
  src/consuming/consumer.cc
  src/consuming/prefetch_buffer.cc
  src/consuming/subscriber.cc
  src/consuming/subscription.cc
  src/inbox/inbox.cc
  src/inbox/tcc_participant.cc
  src/transactions/pipeline.cc
  src/transactions/processor.cc
  src/transactions/transacted_session.cc
  src/xa/xa_session.cc)
escrow_publish(escrow_consumer consumer)
target_link_libraries(escrow_consumer
  PUBLIC escrow_producer
  PRIVATE escrow_sql PkgConfig::xxhash escrow_common escrow_protos absl::flat_hash_map)

# libescrow_xa.so: the XA switch for C programs, and for managers that load it by name. It holds a
# copy of the static SDKs, or links the shared ones, so that a process has the switch only once.
set(switch src/xa/arguments.cc src/xa/resource_manager.cc src/xa/switch.cc)
if(BUILD_SHARED_LIBS)
  add_library(escrow_xa SHARED ${switch})
  escrow_configure_target(escrow_xa)
  target_link_libraries(escrow_xa PRIVATE escrow_common escrow_protos)
else()
  target_sources(escrow_consumer PRIVATE ${switch})
  add_library(escrow_xa SHARED $<TARGET_OBJECTS:escrow_consumer>)
  set_target_properties(escrow_xa PROPERTIES LINKER_LANGUAGE CXX)
endif()
escrow_publish(escrow_xa xa)
escrow_build_on_demand(escrow_xa)
escrow_limit_exports(escrow_xa "${CMAKE_CURRENT_SOURCE_DIR}/src/xa/exports.map")
target_link_libraries(escrow_xa PRIVATE escrow_consumer)
