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
  src/transacted_session.cc
  src/xa_session.cc
  src/xa_switch/arguments.cc
  src/xa_switch/resource_manager.cc
  src/xa_switch/switch.cc)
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

# libescrow_xa.so: the XA switch for C programs, and for managers that load it by name. It is never
# unloaded, since Protobuf and gRPC keep pointers into it.
set(xa_exports "${CMAKE_CURRENT_SOURCE_DIR}/src/xa_switch/exports.map")
add_library(escrow_xa SHARED $<TARGET_OBJECTS:escrow_consumer>)
add_library(Escrow::xa ALIAS escrow_xa)
target_include_directories(escrow_xa INTERFACE include)
target_link_libraries(escrow_xa PRIVATE escrow_consumer)
target_link_options(escrow_xa PRIVATE "LINKER:--version-script=${xa_exports}" LINKER:-z,nodelete)
set_target_properties(escrow_xa PROPERTIES
  LINKER_LANGUAGE CXX LINK_DEPENDS "${xa_exports}" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
