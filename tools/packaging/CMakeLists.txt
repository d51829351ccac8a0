# For the tarball alone, since not every system has a static C library.
escrow_executable(portable-start portable_start.cc)
target_link_options(portable-start PRIVATE -static LINKER:--gc-sections)
set_target_properties(portable-start PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/package")
if(NOT ESCROW_BUILD_TESTS)
  set_target_properties(portable-start PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
