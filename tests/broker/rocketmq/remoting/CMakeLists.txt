escrow_test(remoting_test LABEL e2e
  SOURCES access_test.cc cluster_test.cc consuming_test.cc frames_test.cc remoting_client.cc sending_test.cc
  LINKS
    absl::time escrow_rocketmq_protos escrow_services escrow_test_cluster nlohmann_json::nlohmann_json
    OpenSSL::SSL PkgConfig::lz4 PkgConfig::zlib PkgConfig::zstd)
