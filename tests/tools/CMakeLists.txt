escrow_test(tools_test LABEL e2e
  SOURCES ctl_delivery_test.cc ctl_events_test.cc ctl_messages_test.cc ctl_text_test.cc
          ctl_txn_test.cc ctl_usage_test.cc scripts_test.cc
  LINKS escrow_test_support escrowctl_text Escrow::producer absl::strings
        nlohmann_json::nlohmann_json)
add_dependencies(tools_test escrowctl order-producer order-consumer)

# Data directories, with a real broker before and after.
escrow_test(data_test LABEL e2e
  SOURCES backup_test.cc ctl_status_test.cc ctl_xa_test.cc data_fixture.cc log_repair_test.cc
          log_verify_test.cc
          ../compat/formats_test.cc ../storage/index_damage_test.cc
  LINKS escrow_records escrow_services escrow_storage escrow_test_support Escrow::producer
        absl::strings absl::time nlohmann_json::nlohmann_json)
add_dependencies(data_test escrowctl)

# What operators do with escrowctl, on real terminals and in real shells too.
escrow_test(operator_test LABEL e2e
  SOURCES ctl_bulk_test.cc ctl_completion_test.cc ctl_id_file_test.cc ctl_operating_test.cc
  LINKS escrow_test_support escrowctl_id_file Escrow::producer absl::strings
        nlohmann_json::nlohmann_json)
add_dependencies(operator_test escrowctl)
