# What the tests add to tools/launcher: the paths of this build, and faults that fail a test.
escrow_library(escrow_test_support broker_process.cc fault_proxy.cc process.cc)
target_link_libraries(escrow_test_support PUBLIC escrow_launcher GTest::gtest Threads::Threads)
target_compile_definitions(escrow_test_support PRIVATE
  ESCROW_BINARY_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" ESCROW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(escrow_test_support PRIVATE -O0)
add_dependencies(escrow_test_support escrow-broker)

escrow_library(escrow_test_databases database_server.cc pgbouncer.cc)
target_link_libraries(escrow_test_databases PUBLIC escrow_test_support Escrow::databases)
target_compile_options(escrow_test_databases PRIVATE -O0)

escrow_executable(with-databases with_databases.cc)
target_link_libraries(with-databases PRIVATE escrow_test_databases)
target_compile_options(with-databases PRIVATE -O0)

escrow_library(escrow_test_cluster cluster.cc etcd_process.cc)
target_link_libraries(escrow_test_cluster PUBLIC escrow_test_support escrow_sdk_common escrow_services)
target_compile_options(escrow_test_cluster PRIVATE -O0)

escrow_test(support_test LABEL unit SOURCES support_test.cc LINKS escrow_test_support)
