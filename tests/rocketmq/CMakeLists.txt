escrow_test(rocketmq_test LABEL e2e
  SOURCES port_test.cc quirks_test.cc renewal_test.cc
  LINKS escrow_rocketmq_protos escrow_services escrow_test_support Escrow::consumer)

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
