cmake_minimum_required(VERSION 3.25)
project(Escrow LANGUAGES CXX)
# Given to project(), it would also become the version of a parent project that has none.
set(PROJECT_VERSION 0.1.0)

# Within another project, the defaults give the SDKs alone.
option(ESCROW_BUILD_PROGRAMS "Build the broker, escrowctl and escrow-bench" ${PROJECT_IS_TOP_LEVEL})
option(ESCROW_BUILD_TEST_KIT "Build Escrow::testing, which the programs always do" OFF)
option(ESCROW_BUILD_TESTS "Build the tests" OFF)
option(ESCROW_BUILD_EXAMPLES "Build the examples, which the quick start runs" ${PROJECT_IS_TOP_LEVEL})
option(ESCROW_BUILD_JAVA "Build the Java library, which the tests always do" OFF)
option(ESCROW_INSTALL "Add what is built to cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(ESCROW_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(ESCROW_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(ESCROW_BUILD_TESTS)
  set(ESCROW_BUILD_PROGRAMS ON)
  set(ESCROW_BUILD_EXAMPLES ON)
  set(ESCROW_BUILD_JAVA ON)
endif()
if(ESCROW_BUILD_PROGRAMS)
  set(ESCROW_BUILD_TEST_KIT ON)
endif()

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(common)
add_subdirectory(protos)
add_subdirectory(sdk-common)
add_subdirectory(producer-sdk)
add_subdirectory(consumer-sdk)

if(ESCROW_BUILD_TEST_KIT)
  add_subdirectory(storage)
  add_subdirectory(broker)
  add_subdirectory(test-kit)
endif()

if(ESCROW_BUILD_PROGRAMS)
  add_subdirectory(tools/escrowctl)
  add_subdirectory(tools/bench)
endif()

if(ESCROW_BUILD_EXAMPLES)
  add_subdirectory(producer-sdk/examples)
  add_subdirectory(consumer-sdk/examples)
endif()

if(ESCROW_BUILD_JAVA)
  add_subdirectory(java-sdk)
endif()

if(ESCROW_INSTALL)
  include(cmake/Install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL AND ESCROW_INSTALL AND ESCROW_BUILD_PROGRAMS AND NOT BUILD_SHARED_LIBS)
  include(cmake/DebianPackages.cmake)
endif()

if(ESCROW_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
