escrow_library(escrow_rocketmq_api
  caller.cc
  checker.cc
  clients.cc
  consuming.cc
  corks.cc
  exchange_call.cc
  messages.cc
  producing.cc
  receive_call.cc
  rocketmq_api.cc
  routing.cc
  settings.cc
  telemetry_call.cc
  vocabulary.cc)
target_link_libraries(escrow_rocketmq_api
  PUBLIC escrow_api
  PRIVATE escrow_rocketmq_protos OpenSSL::Crypto PkgConfig::glog PkgConfig::xxhash)
