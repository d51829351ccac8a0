# Stands in for RocketMQ's C++ client. It takes names that the client takes: of CMake targets, of
# C++ types, and of Protobuf files and messages.
find_package(Protobuf MODULE REQUIRED)

foreach(name admin api base client concurrent impl log proto scheduler)
  add_library(${name} INTERFACE)
endforeach()

add_library(rocketmq STATIC client.cc apache/rocketmq/v2/definition.proto grpc/health/v1/health.proto)
protobuf_generate(TARGET rocketmq)
target_include_directories(rocketmq PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(rocketmq PRIVATE protobuf::libprotobuf)
