escrow_test(e2e_test LABEL e2e
  SOURCES
    broker_process_test.cc clock_test.cc config_test.cc crash_test.cc disk_test.cc limits_test.cc
    monitoring_test.cc
  LINKS
    Escrow::producer Escrow::consumer escrow_health_service escrow_services escrow_storage
    escrow_test_support PkgConfig::httplib)

add_library(wrong_clock MODULE wrong_clock.cc)
target_compile_definitions(e2e_test PRIVATE ESCROW_WRONG_CLOCK="$<TARGET_FILE:wrong_clock>")
add_dependencies(e2e_test escrowctl wrong_clock)

escrow_test(volume_test LABEL e2e
  SOURCES volume_test.cc
  LINKS Escrow::producer Escrow::consumer escrow_storage escrow_test_support)
add_dependencies(volume_test escrowctl)

escrow_test(threads_test LABEL unit SOURCES threads_test.cc LINKS escrow_loop escrow_launcher)
