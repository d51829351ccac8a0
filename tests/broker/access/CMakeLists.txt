escrow_test(access_test LABEL e2e
  SOURCES
    clients_test.cc every_rpc_test.cc files_test.cc hiding_test.cc plaintext_test.cc rights_test.cc
  LINKS
    Escrow::producer Escrow::consumer absl::time escrow_health_service escrow_keyring
    escrow_rocketmq_protos escrow_services escrow_test_support OpenSSL::Crypto)
target_compile_definitions(access_test PRIVATE ${ESCROW_JAVA_TEST_DEFINITIONS})
