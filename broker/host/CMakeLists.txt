escrow_executable(escrow-broker
  event_loop.cc
  flags.cc
  health.cc
  listener.cc
  lobby.cc
  main.cc
  server.cc
  stop_signal.cc
  threads.cc
  tls.cc
  worker.cc)
# CLI11 is slow to optimize, and runs once.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O1 SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(escrow-broker PRIVATE
  escrow_rocketmq_api escrow_health_service absl::synchronization CLI11::CLI11 OpenSSL::Crypto
  PkgConfig::glog ${GRPC_REFLECTION_LIBRARY})
