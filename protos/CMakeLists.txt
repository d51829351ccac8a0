set(generated "${CMAKE_CURRENT_BINARY_DIR}")
file(GLOB_RECURSE all_protos CONFIGURE_DEPENDS *.proto)

# escrow_proto_library(TARGET [SDK] [SERVICES] PROTOS name... LINKS target...)
# Compiles the message types of the named files or, with SERVICES, their gRPC stubs.
function(escrow_proto_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SDK;SERVICES" "" "PROTOS;LINKS")
  if(arg_SERVICES)
    set(suffix grpc.pb)
    set(generator "--grpc_out=${generated}" "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}")
  else()
    set(suffix pb)
    set(generator "--cpp_out=${generated}")
  endif()
  set(sources)
  foreach(name IN LISTS arg_PROTOS)
    add_custom_command(
      OUTPUT "${generated}/${name}.${suffix}.cc" "${generated}/${name}.${suffix}.h"
      COMMAND protobuf::protoc -I "${CMAKE_CURRENT_SOURCE_DIR}" ${generator} "${name}.proto"
      DEPENDS ${all_protos}
      COMMENT "Generating ${name}.${suffix}.cc")
    list(APPEND sources "${generated}/${name}.${suffix}.cc")
  endforeach()
  if(ESCROW_BUILD_TESTS)
    # With a target of their own, tools/lint.sh can have the sources without compiling what they link.
    add_custom_target(${target}_sources DEPENDS ${sources})
  endif()
  if(arg_SDK)
    add_library(${target} ${sources})
    escrow_configure_sdk_target(${target})
  else()
    add_library(${target} STATIC ${sources})
  endif()
  escrow_use_headers(${target} escrow_headers)
  target_include_directories(${target} SYSTEM PUBLIC "$<BUILD_INTERFACE:${generated}>")
  target_link_libraries(${target} PUBLIC ${arg_LINKS})
  if(arg_SERVICES)
    # Stubs only forward calls. With -O0 the linker would prefer their slow copies of inline functions.
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()

# The SDKs link only these, so that a program is free to have its own RocketMQ and health types.
escrow_proto_library(escrow_protos SDK
  PROTOS escrow/v1/types escrow/v1/producer escrow/v1/consumer escrow/v1/queues escrow/v1/xa escrow/v1/cluster escrow/v1/admin
    escrow/v1/attach escrow/v1/broker
  LINKS protobuf::libprotobuf)

if(ESCROW_BUILD_TEST_KIT)
  escrow_proto_library(escrow_records PROTOS escrow/v1/access escrow/v1/records LINKS escrow_protos)
endif()
if(NOT ESCROW_BUILD_PROGRAMS)
  return()
endif()

escrow_proto_library(escrow_services SERVICES
  PROTOS escrow/v1/admin escrow/v1/broker
  LINKS escrow_protos Escrow::grpc)
escrow_proto_library(escrow_peer_protos PROTOS escrow/v1/peers LINKS escrow_records)
escrow_proto_library(escrow_health_protos PROTOS grpc/health/v1/health LINKS protobuf::libprotobuf)
escrow_proto_library(escrow_health_service SERVICES
  PROTOS grpc/health/v1/health
  LINKS escrow_health_protos Escrow::grpc)
escrow_proto_library(escrow_rocketmq_protos PROTOS apache/rocketmq/v2/messaging LINKS protobuf::libprotobuf)
escrow_proto_library(escrow_link_protos PROTOS escrow/v1/link etcd/etcd LINKS escrow_peer_protos)
escrow_proto_library(escrow_link_service SERVICES PROTOS escrow/v1/link LINKS escrow_link_protos Escrow::grpc)
