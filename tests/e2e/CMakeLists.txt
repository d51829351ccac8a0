escrow_test(e2e_test LABEL e2e
  SOURCES broker_process_test.cc
  LINKS escrow_health_service escrow_services escrow_test_support)
