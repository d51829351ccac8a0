escrow_sdk_library(escrow_sdk_common
  src/credentials.cc
  src/errors.cc
  src/event.cc
  src/session/grpc_transport.cc
  src/session/io_loop.cc
  src/session/request.cc
  src/session/request_table.cc
  src/session/session.cc
  src/uuid.cc
  src/validate.cc
  src/wire.cc)
target_include_directories(escrow_sdk_common PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(escrow_sdk_common
  PUBLIC absl::any_invocable absl::statusor Threads::Threads
  PRIVATE absl::time escrow_common escrow_protos absl::flat_hash_map absl::flat_hash_set
    OpenSSL::Crypto Escrow::grpc)
target_compile_features(escrow_sdk_common PUBLIC cxx_std_20)

include(databases.cmake)
