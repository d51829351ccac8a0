escrow_test(tools_test LABEL e2e
  SOURCES cli/text_test.cc cli/usage_test.cc commands/delivery_test.cc commands/messages_test.cc
          commands/temporary_test.cc commands/txn_test.cc events/cloud_events_test.cc scripts_test.cc
  LINKS escrow_test_support escrowctl_text Escrow::producer absl::strings
        nlohmann_json::nlohmann_json)
add_dependencies(tools_test escrowctl order-producer order-consumer)

# Data directories, with a real broker before and after.
escrow_test(data_test LABEL e2e
  SOURCES commands/asking_test.cc commands/backup_test.cc commands/log_repair_test.cc commands/log_verify_test.cc commands/queues_test.cc
          commands/status_test.cc commands/xa_test.cc data_fixture.cc
          ../../compat/formats_test.cc ../../storage/index_damage_test.cc
  LINKS escrow_records escrow_services escrow_storage escrow_test_cluster Escrow::producer
        absl::strings absl::time nlohmann_json::nlohmann_json)
add_dependencies(data_test escrowctl)

# What operators do with escrowctl, on real terminals and in real shells too.
escrow_test(operator_test LABEL e2e
  SOURCES commands/bulk_test.cc commands/completion_test.cc lists/id_file_test.cc
          commands/operating_test.cc commands/send_lines_test.cc
  LINKS escrow_test_support escrowctl_lists Escrow::producer absl::strings
        nlohmann_json::nlohmann_json)
add_dependencies(operator_test escrowctl)

# Tracing messages, and noticing what is stuck.
escrow_test(trace_test LABEL e2e
  SOURCES commands/trace_test.cc
  LINKS Escrow::producer Escrow::consumer absl::time escrow_services escrow_test_cluster
        nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::httplib)
add_dependencies(trace_test escrowctl)
