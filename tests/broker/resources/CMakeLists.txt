escrow_test(resources_test LABEL e2e
  SOURCES attachments_test.cc fairness_test.cc memory_test.cc quotas_test.cc sockets_test.cc
  LINKS
    Escrow::producer Escrow::consumer absl::time escrow_api escrow_rocketmq_protos
    escrow_services escrow_test_cluster OpenSSL::Crypto)
