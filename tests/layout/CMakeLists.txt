add_test(NAME Layout.IncludesPointOneWay COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/includes_test.sh")
add_test(NAME Layout.NoCyclesOrCrowdedFolders COMMAND node "${CMAKE_CURRENT_SOURCE_DIR}/structure_test.js")
set_tests_properties(Layout.IncludesPointOneWay Layout.NoCyclesOrCrowdedFolders PROPERTIES LABELS unit TIMEOUT 60)
