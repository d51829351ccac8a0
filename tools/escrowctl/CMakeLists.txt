escrow_library(escrowctl_text cli/input.cc cli/text.cc)
target_include_directories(escrowctl_text SYSTEM PRIVATE "${ESCROW_UTFCPP_DIR}")
target_link_libraries(escrowctl_text PUBLIC escrow_common)

# Lists of ids and keys, as spreadsheets save them and as JSON.
escrow_library(escrowctl_lists
  lists/csv_rows.cc lists/id_file.cc lists/json_list.cc lists/key_file.cc)
target_link_libraries(escrowctl_lists
  PUBLIC escrowctl_text
  PRIVATE escrow_core escrowctl_events Escrow::csv nlohmann_json::nlohmann_json)
target_compile_options(escrowctl_lists PRIVATE -Og)

# The only file with CLI11. It runs once, and takes long to optimize.
escrow_library(escrowctl_command cli/command.cc)
target_link_libraries(escrowctl_command
  PUBLIC absl::statusor
  PRIVATE escrowctl_text escrow_common absl::time CLI11::CLI11)
target_compile_options(escrowctl_command PRIVATE -O0)

# Messages as CloudEvents JSON.
escrow_library(escrowctl_events
  events/cloud_event.cc events/event_file.cc events/json_text.cc)
target_link_libraries(escrowctl_events
  PUBLIC escrow_common escrow_records
  PRIVATE escrowctl_text absl::time nlohmann_json::nlohmann_json)
target_compile_options(escrowctl_events PRIVATE -Og)

# An outbox table, in whichever databases this build supports.
escrow_library(escrowctl_outbox
  relay/batch.cc relay/layout.cc relay/outbox.cc relay/row_event.cc relay/table.cc)
target_link_libraries(escrowctl_outbox
  PUBLIC escrowctl_events Escrow::databases absl::int128
  PRIVATE escrowctl_text PkgConfig::xxhash nlohmann_json::nlohmann_json)
target_compile_options(escrowctl_outbox PRIVATE -Og)

# The relay's port for Prometheus.
escrow_library(escrowctl_relay_metrics relay/metrics.cc)
target_link_libraries(escrowctl_relay_metrics
  PUBLIC escrow_common
  PRIVATE PkgConfig::httplib PkgConfig::prometheus)
target_compile_options(escrowctl_relay_metrics PRIVATE -Og)

escrow_executable(escrowctl
  main.cc
  client/client.cc client/operator_name.cc client/pipeline.cc client/pull_stream.cc
  commands/completion.cc commands/console.cc commands/key.cc commands/list_flags.cc commands/relay.cc
  commands/admin/audit.cc commands/admin/backup.cc commands/admin/cluster.cc
  commands/admin/cluster_founding.cc commands/admin/log.cc
  commands/admin/overview.cc commands/admin/status.cc
  commands/admin/top.cc
  commands/messages/dlq.cc commands/messages/group.cc commands/messages/receive.cc
  commands/messages/letter_list.cc commands/messages/send.cc commands/messages/send_events.cc
  commands/messages/send_lines.cc commands/messages/topic.cc commands/messages/trace.cc
  commands/transactions/bulk.cc commands/transactions/conflicts.cc commands/transactions/export.cc
  commands/transactions/producer.cc commands/transactions/search.cc
  commands/transactions/selection.cc commands/transactions/settle.cc commands/transactions/txn.cc
  commands/transactions/waiting_counts.cc commands/transactions/xa.cc
  relay/dry_run.cc relay/row_mover.cc
  render/formats.cc render/json_views.cc render/log_views.cc render/output.cc render/screen.cc
  render/txn_views.cc)
target_link_libraries(escrowctl PRIVATE
  escrowctl_command escrowctl_events escrowctl_lists escrow_repair escrowctl_outbox
  escrowctl_relay_metrics escrowctl_text
  escrow_common escrow_core escrow_sdk_common escrow_services absl::time nlohmann_json::nlohmann_json)
# As one unit, since each would parse gRPC's headers.
set_target_properties(escrowctl PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# It mostly waits for the broker.
target_compile_options(escrowctl PRIVATE -Og)

add_subdirectory(console)
