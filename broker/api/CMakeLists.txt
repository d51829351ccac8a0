escrow_library(escrow_api
  grpc_call.cc
  switchboard.cc
  native/native_api.cc
  native/stream_call.cc
  native/unary_call.cc)
target_link_libraries(escrow_api PUBLIC escrow_runtime escrow_services PRIVATE PkgConfig::glog)

add_subdirectory(rocketmq)
