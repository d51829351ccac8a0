# Debian's JDK goes with Debian's jars, whatever other JDK is on the PATH.
if(NOT DEFINED JAVA_HOME AND EXISTS /usr/lib/jvm/default-java/bin/javac)
  set(JAVA_HOME /usr/lib/jvm/default-java)
endif()
find_package(Java 17 REQUIRED COMPONENTS Development)
include(UseJava)

# escrow_find_jars(VARIABLE name...)
function(escrow_find_jars variable)
  set(paths)
  foreach(name IN LISTS ARGN)
    find_jar(${name}_JAR ${name})
    if(NOT ${name}_JAR)
      message(FATAL_ERROR "${name}.jar is missing. Install the packages that docs/xa.md names.")
    endif()
    list(APPEND paths "${${name}_JAR}")
  endforeach()
  set(${variable} ${paths} PARENT_SCOPE)
endfunction()

# escrow_jar(TARGET [GENERATED] NAME name SOURCES file... LINKS jar-or-target...)
# Builds java/NAME.jar. Its manifest names what it links, so it is a whole class path by itself.
function(escrow_jar target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GENERATED" "NAME" "SOURCES;LINKS")
  set(class_path "Class-Path:")
  foreach(jar IN LISTS arg_LINKS)
    if(TARGET ${jar})
      get_target_property(jar ${jar} JAR_FILE)
      cmake_path(GET jar FILENAME jar)
    endif()
    string(APPEND class_path " \n ${jar}")
  endforeach()
  set(manifest "${CMAKE_CURRENT_BINARY_DIR}/${arg_NAME}.mf")
  file(CONFIGURE OUTPUT "${manifest}" CONTENT "${class_path}\n")

  set(CMAKE_JAVA_COMPILE_FLAGS --release 17 -encoding UTF-8 -proc:none -J-XX:TieredStopAtLevel=1)
  if(NOT arg_GENERATED)
    list(APPEND CMAKE_JAVA_COMPILE_FLAGS -Xlint:all -Werror)
  endif()
  add_jar(${target} SOURCES ${arg_SOURCES} INCLUDE_JARS ${arg_LINKS} MANIFEST "${manifest}"
    OUTPUT_NAME ${arg_NAME} OUTPUT_DIR "${PROJECT_BINARY_DIR}/java")
endfunction()

set(protos admin broker cluster consumer producer types xa)
list(TRANSFORM protos REPLACE ".+" "${PROJECT_SOURCE_DIR}/protos/escrow/v1/\\0.proto")
set(generated AdminOuterClass BrokerOuterClass Cluster Consumer Producer Types Xa)
list(TRANSFORM generated REPLACE ".+" "${CMAKE_CURRENT_BINARY_DIR}/escrow/v1/\\0.java")
add_custom_command(OUTPUT ${generated}
  COMMAND protobuf::protoc -I "${PROJECT_SOURCE_DIR}/protos" "--java_out=${CMAKE_CURRENT_BINARY_DIR}" ${protos}
  DEPENDS ${protos}
  COMMENT "Generating the Java messages")
escrow_find_jars(protobuf protobuf)
escrow_jar(escrow_java_protos GENERATED NAME escrow-protos SOURCES ${generated} LINKS ${protobuf})

escrow_find_jars(grpc
  error_prone_annotations grpc-api grpc-context grpc-core grpc-netty grpc-protobuf-lite guava perfmark-api
  netty-buffer netty-codec netty-codec-http netty-codec-http2 netty-common netty-handler
  netty-resolver netty-transport)
file(GLOB sources CONFIGURE_DEPENDS src/escrow/xa/*.java)
escrow_jar(escrow_java NAME escrow-xa SOURCES ${sources} LINKS escrow_java_protos ${grpc})
