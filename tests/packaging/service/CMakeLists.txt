# A user's project. The tests copy it out of the checkout, and build it against each kind of package.
cmake_minimum_required(VERSION 3.25)
project(Service LANGUAGES CXX)

if(OWN_GRPC)
  # As RocketMQ's client finds it.
  find_package(Protobuf MODULE REQUIRED)
  find_package(gRPC CONFIG REQUIRED)
endif()

if(ESCROW_INSTALL)
  include(GNUInstallDirs)
endif()

include(settings.cmake)
describe_settings(before)
if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Escrow GIT_REPOSITORY "${GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(Escrow)
else()
  find_package(Escrow ${WANTED_VERSION} REQUIRED ${COMPONENTS})
endif()
describe_settings(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "Escrow changed this project's settings from\n${before}\nto\n${after}")
endif()

add_subdirectory(rocketmq)

add_executable(service service.cc)
target_link_libraries(service PRIVATE Escrow::producer Escrow::consumer rocketmq ${CMAKE_DL_LIBS})

if(testing IN_LIST COMPONENTS)
  add_executable(components components.cc)
  target_link_libraries(components PRIVATE Escrow::databases Escrow::testing)
endif()
