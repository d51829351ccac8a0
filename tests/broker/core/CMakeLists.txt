escrow_test(broker_test LABEL unit
  SOURCES
    attach_test.cc
    check_back_test.cc
    check_scope_test.cc
    consuming_test.cc
    controls_test.cc
    dead_letter_test.cc
    delay_test.cc
    event_test.cc
    filter_test.cc
    operating_test.cc
    ordering_test.cc
    outbox_test.cc
    poison_test.cc
    queues_test.cc
    recent_filters_test.cc
    recovery_test.cc
    redrive_test.cc
    removing_test.cc
    retention_test.cc
    rollback_grace_test.cc
    staging_test.cc
    test_broker.cc
    transaction_test.cc
    xa_table_test.cc
    xa_test.cc
  LINKS escrow_runtime escrow_inline_host)

# Which messages a group gets: by selector, and by time to live.
escrow_test(selection_test LABEL unit
  SOURCES expiry_test.cc selector_test.cc test_broker.cc
  LINKS escrow_runtime escrow_inline_host)

# The machine around the broker, and what the broker reports of what is stuck.
escrow_test(machine_test LABEL unit
  SOURCES
    catch_up_test.cc clock_test.cc findings_test.cc full_disk_test.cc leading_test.cc loading_test.cc
    retry_filter_test.cc standby_test.cc test_broker.cc trace_test.cc
  LINKS escrow_cluster escrow_inline_host)
