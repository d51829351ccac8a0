cmake_minimum_required(VERSION 3.25)
project(Escrow VERSION 0.1.0 LANGUAGES CXX)

option(ESCROW_BUILD_TESTS "Build the tests" OFF)
option(ESCROW_BUILD_EXAMPLES "Build the examples, which the quick start runs" ON)
option(ESCROW_BUILD_JAVA "Build the Java library, which the tests always do" OFF)
option(ESCROW_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(ESCROW_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(common)
add_subdirectory(protos)
add_subdirectory(storage)
add_subdirectory(broker)
add_subdirectory(sdk-common)
add_subdirectory(producer-sdk)
add_subdirectory(consumer-sdk)
add_subdirectory(test-kit)
add_subdirectory(tools/escrowctl)
add_subdirectory(tools/bench)

# The tests run the examples too.
if(ESCROW_BUILD_EXAMPLES OR ESCROW_BUILD_TESTS)
  add_subdirectory(producer-sdk/examples)
  add_subdirectory(consumer-sdk/examples)
endif()

if(ESCROW_BUILD_JAVA OR ESCROW_BUILD_TESTS)
  add_subdirectory(java-sdk)
endif()

if(ESCROW_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
