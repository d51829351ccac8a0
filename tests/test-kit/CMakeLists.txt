# The SDKs link gRPC, but make no call of it on their way to the test kit.
escrow_test(test_kit_test LABEL unit
  SOURCES log_threads_test.cc sdk_threads_test.cc test_kit_test.cc
  LINKS Escrow::testing escrow_storage escrow_launcher)
