if(NOT TARGET portable-start)
  return()
endif()

set(packed "${CMAKE_CURRENT_BINARY_DIR}/packed")
add_test(NAME Deploy.pack COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/pack.sh" "${PROJECT_BINARY_DIR}" "${packed}")
set_tests_properties(Deploy.pack PROPERTIES LABELS e2e TIMEOUT 600 FIXTURES_SETUP packed)

# The dashboard also shows a relay.
set(dashboard_wrapper $<TARGET_FILE:with-databases>)
foreach(case tarball compose helm dashboard scripts)
  add_test(NAME Deploy.${case}
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/isolate.sh" ${${case}_wrapper}
      node "${CMAKE_CURRENT_SOURCE_DIR}/${case}_test.js" "${packed}")
  set_tests_properties(Deploy.${case} PROPERTIES LABELS e2e TIMEOUT 900 COST 30 FIXTURES_REQUIRED packed
    ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${PROJECT_SOURCE_DIR}/build/deploy-tools/bin")
endforeach()
