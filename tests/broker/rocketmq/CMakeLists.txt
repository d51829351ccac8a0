escrow_test(rocketmq_test LABEL e2e
  SOURCES port_test.cc quirks_test.cc renewal_test.cc
  LINKS escrow_rocketmq_protos escrow_services escrow_test_support Escrow::consumer)

add_subdirectory(remoting)

add_library(without_md5 MODULE without_md5.cc)
target_link_libraries(without_md5 PRIVATE OpenSSL::Crypto)
target_compile_definitions(rocketmq_test PRIVATE ESCROW_WITHOUT_MD5="$<TARGET_FILE:without_md5>")
add_dependencies(rocketmq_test without_md5)

# Each function that a file of flows/ exports is a test, driven by the official Node client.
file(GLOB flow_files CONFIGURE_DEPENDS flows/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${flow_files})
foreach(file IN LISTS flow_files)
  cmake_path(GET file STEM subject)
  file(STRINGS "${file}" exports REGEX "^exports\\.")
  string(REGEX MATCHALL "exports\\.[A-Za-z]+" flows "${exports}")
  list(TRANSFORM flows REPLACE "exports\\." "")
  foreach(flow IN LISTS flows)
    add_test(NAME OfficialClient.${subject}.${flow}
      COMMAND node "${CMAKE_CURRENT_SOURCE_DIR}/run.js" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${file}" ${flow})
    set_tests_properties(OfficialClient.${subject}.${flow} PROPERTIES LABELS e2e TIMEOUT 300)
  endforeach()
endforeach()
