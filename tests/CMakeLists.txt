find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# escrow_test(TARGET LABEL label [ONE_PROCESS] SOURCES file... LINKS target...)
# The label is `unit` for tests free of gRPC, which also run under TSan, and `e2e` for the others.
# Each case is a CTest test, unless ONE_PROCESS lets them share what is slow to start.
function(escrow_test target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ONE_PROCESS" "LABEL" "SOURCES;LINKS")
  escrow_executable(${target} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ${arg_LINKS} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the code under test, and compile three times faster this way.
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  if(arg_ONE_PROCESS)
    add_test(NAME ${target} COMMAND ${target})
    set_tests_properties(${target} PROPERTIES LABELS ${arg_LABEL} TIMEOUT 900)
    return()
  endif()
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${arg_LABEL} TIMEOUT 300)
endfunction()

add_subdirectory(support)
add_subdirectory(storage)
add_subdirectory(broker)
add_subdirectory(sim)
add_subdirectory(fuzz)
add_subdirectory(sdk)
add_subdirectory(test-kit)
add_subdirectory(guard)
add_subdirectory(tools)
add_subdirectory(relay)
add_subdirectory(e2e)
add_subdirectory(rocketmq)
