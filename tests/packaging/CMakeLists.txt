# Never built here. This shows the users' programs to clang-tidy.
escrow_library(packaging_samples service/components.cc service/service.cc)
target_link_libraries(packaging_samples PRIVATE Escrow::databases Escrow::testing)
set_target_properties(packaging_samples PROPERTIES EXCLUDE_FROM_ALL ON UNITY_BUILD OFF)

if(NOT ESCROW_INSTALL)
  return()
endif()

set(cases install fetch)
if(NOT BUILD_SHARED_LIBS)
  list(APPEND cases debian)
endif()
foreach(case IN LISTS cases)
  add_test(NAME Packaging.${case}
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${case}_test.sh" "${PROJECT_BINARY_DIR}" ${PROJECT_VERSION})
  set_tests_properties(Packaging.${case} PROPERTIES LABELS e2e TIMEOUT 1200 COST 200)
endforeach()
