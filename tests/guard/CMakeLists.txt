escrow_test(database_test LABEL e2e ONE_PROCESS SOURCES database_test.cc LINKS escrow_test_databases)
