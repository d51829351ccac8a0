# tools/lib/rocketmq-clients.sh installs the clients there, and writes the file `installed` last.
set(installed "${PROJECT_SOURCE_DIR}/build/rocketmq-clients")
escrow_find_jars(test_jars junit4 hamcrest gson)
list(JOIN test_jars ":" test_class_path)

# client_jar(CLIENT source...) compiles against the installed jars/CLIENT, into CLIENT.jar.
function(client_jar client)
  set(classes "${CMAKE_CURRENT_BINARY_DIR}/${client}")
  set(sources ${ARGN} Inbox.java Shop.java)
  add_custom_command(OUTPUT "${classes}.jar"
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${classes}"
    COMMAND "${Java_JAVAC_EXECUTABLE}" -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -encoding UTF-8
      -proc:none -Xlint:all,-classfile,-path -Werror -d "${classes}"
      -cp "${installed}/jars/${client}/*:${test_class_path}" ${sources}
    COMMAND "${CMAKE_COMMAND}" -E chdir "${classes}" "${CMAKE_COMMAND}" -E tar c "${classes}.jar" --format=zip .
    DEPENDS ${sources} "${installed}/installed"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the test programs for RocketMQ's ${client} client"
    VERBATIM)
  set(programs ${programs} "${classes}.jar" PARENT_SCOPE)
endfunction()

file(GLOB classic CONFIGURE_DEPENDS classic/*.java Steps.java)
client_jar(classic-5 ${classic} ../../cluster/faults/clients/ClassicLoad.java)
add_custom_target(rocketmq_classic_5_programs DEPENDS ${programs})
set(programs "")
set(tests flows_test.cc)

# Under a sanitizer one client is enough to take the broker through every flow.
set(every_client 0)
if(NOT ESCROW_SANITIZE)
  set(every_client 1)
  list(APPEND tests balancer_test.cc kills_test.cc shop.cc)
  list(FILTER classic EXCLUDE REGEX MqadminFlows)
  client_jar(classic-4 ${classic})
  client_jar(grpc-java grpc-java/GrpcShop.java)
  file(GLOB spring CONFIGURE_DEPENDS spring/*.java)
  client_jar(spring ${spring} Steps.java)

  file(GLOB go_sources CONFIGURE_DEPENDS go/*/*.go)
  set(go_programs "${CMAKE_CURRENT_BINARY_DIR}/go/classic" "${CMAKE_CURRENT_BINARY_DIR}/go/grpc")
  # Unoptimized, which compiles sooner. tools/lint.sh has the same flags.
  add_custom_command(OUTPUT ${go_programs}
    COMMAND "${CMAKE_COMMAND}" -E env CGO_ENABLED=0 "${installed}/bin/go" build -buildvcs=false -trimpath
      "-gcflags=all=-N -l -dwarf=false" "-ldflags=-s -w" -o "${CMAKE_CURRENT_BINARY_DIR}/go/" ./classic ./grpc
    DEPENDS ${go_sources} "${installed}/installed"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/go"
    COMMENT "Compiling the test programs for RocketMQ's Go clients"
    VERBATIM)
  list(APPEND programs ${go_programs})
endif()
add_custom_target(rocketmq_client_programs DEPENDS ${programs})
add_dependencies(rocketmq_client_programs rocketmq_classic_5_programs)

escrow_library(escrow_test_rocketmq_clients client_process.cc)
target_link_libraries(escrow_test_rocketmq_clients PUBLIC absl::strings escrow_test_support)
target_compile_options(escrow_test_rocketmq_clients PRIVATE -O0)
target_compile_definitions(escrow_test_rocketmq_clients PRIVATE
  ESCROW_CLIENT_PROGRAMS="${CMAKE_CURRENT_BINARY_DIR}"
  ESCROW_INSTALLED_CLIENTS="${installed}"
  ESCROW_JAVA="${Java_JAVA_EXECUTABLE}"
  ESCROW_TEST_JARS="${test_class_path}:${PROJECT_SOURCE_DIR}/build/release/java/escrow/escrow-client.jar")

escrow_test(rocketmq_clients_test LABEL e2e
  SOURCES ${tests}
  LINKS escrow_test_cluster escrow_test_rocketmq_clients nlohmann_json::nlohmann_json)
target_compile_definitions(rocketmq_clients_test PRIVATE ESCROW_EVERY_CLIENT=${every_client})
add_dependencies(rocketmq_clients_test escrowctl rocketmq_client_programs)
