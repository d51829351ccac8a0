escrow_test(test_kit_test LABEL e2e SOURCES test_kit_test.cc LINKS Escrow::testing)
