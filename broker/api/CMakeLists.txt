# toml++ is slow to compile, and runs only at the start and at a reload.
escrow_library(escrow_keyring auth/keyring.cc)
target_link_libraries(escrow_keyring PUBLIC escrow_core PRIVATE PkgConfig::toml)
target_compile_options(escrow_keyring PRIVATE -Og)

# What every front door needs, without gRPC.
escrow_library(escrow_api
  auth/signature.cc
  connection_use.cc
  quotas.cc
  session_table.cc)
target_link_libraries(escrow_api
  PUBLIC escrow_keyring escrow_runtime
  PRIVATE absl::time OpenSSL::Crypto)

escrow_library(escrow_grpc_api
  grpc/call.cc
  grpc/health.cc
  grpc/parsed_size.cc
  grpc/reflection.cc
  native/native_door.cc
  native/stream_call.cc
  native/unary_call.cc)
target_link_libraries(escrow_grpc_api
  PUBLIC escrow_api escrow_health_protos escrow_services
  PRIVATE absl::time PkgConfig::glog)

add_subdirectory(rocketmq)
