escrow_test(tools_test LABEL e2e
  SOURCES ctl_messages_test.cc ctl_text_test.cc ctl_txn_test.cc ctl_usage_test.cc scripts_test.cc
  LINKS escrow_test_support escrowctl_text Escrow::producer absl::strings
        nlohmann_json::nlohmann_json)
add_dependencies(tools_test escrowctl order-producer order-consumer)
