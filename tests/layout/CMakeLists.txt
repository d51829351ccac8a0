add_test(NAME Layout.IncludesPointOneWay COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/includes_test.sh")
set_tests_properties(Layout.IncludesPointOneWay PROPERTIES LABELS unit TIMEOUT 60)
