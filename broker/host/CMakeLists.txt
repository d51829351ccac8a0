# Free of gRPC, so that TSan can judge the broker's threads.
escrow_library(escrow_loop loop/threads.cc loop/worker.cc)
target_link_libraries(escrow_loop PUBLIC escrow_runtime)

# toml++ is slow to optimize, and runs only at the start.
escrow_library(escrow_config config/etcd_endpoints.cc config/sources.cc)
target_link_libraries(escrow_config PUBLIC escrow_runtime PRIVATE PkgConfig::toml)
target_compile_options(escrow_config PRIVATE -Og)

# Apart, so that tests can set it against members of their own.
escrow_library(escrow_etcd_client
  cluster/etcd_client.cc cluster/etcd_errors.cc cluster/validation.cc security/tls.cc)
target_link_libraries(escrow_etcd_client
  PUBLIC escrow_cluster escrow_config escrow_grpc_api escrow_link_service OpenSSL::SSL PkgConfig::glog)

escrow_executable(escrow-broker
  cluster/etcd_registry.cc
  cluster/grpc_links.cc
  cluster/handshake.cc
  cluster/link.cc
  cluster/link_ends.cc
  cluster/message_chunker.cc
  cluster/node_role.cc
  config/flags.cc
  front_doors.cc
  main.cc
  monitor/http.cc
  monitor/latency_recorder.cc
  monitor/metrics.cc
  monitor/monitor.cc
  net/client_hello.cc
  net/grpc_event_loop.cc
  net/grpc_server.cc
  net/listener.cc
  net/protocol_sniffer.cc
  net/socket_limiter.cc
  os/allocator.cc
  os/resolver.cc
  os/service_manager.cc
  os/standard_streams.cc
  os/stop_signal.cc
  role.cc
  security/access.cc
  security/tls_context.cc
  server.cc)
# These include libraries that are slow to optimize, and are in no hurry.
set_source_files_properties(config/flags.cc monitor/http.cc
  PROPERTIES COMPILE_OPTIONS -O1 SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(escrow-broker PRIVATE
  escrow_cluster escrow_config escrow_etcd_client escrow_link_service escrow_loop escrow_remoting
  escrow_rocketmq_grpc
  absl::synchronization CLI11::CLI11 OpenSSL::SSL
  PkgConfig::glog PkgConfig::httplib PkgConfig::prometheus)
escrow_use_tcmalloc(escrow-broker)
