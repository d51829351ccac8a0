# Free of gRPC, and shared with the project's own tests.
escrow_library(escrow_inline_host src/inline_host.cc src/simulated_disk.cc)
target_link_libraries(escrow_inline_host PUBLIC escrow_runtime PRIVATE PkgConfig::glog)

escrow_library(escrow_testing src/in_process_network.cc src/in_process_broker.cc src/mailbox.cc)
escrow_publish(escrow_testing testing)
target_link_libraries(escrow_testing
  PUBLIC Escrow::producer Escrow::consumer
  PRIVATE escrow_inline_host PkgConfig::glog)
