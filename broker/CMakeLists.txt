# The test kit needs only these two.
add_subdirectory(core)
add_subdirectory(runtime)

if(ESCROW_BUILD_PROGRAMS)
  add_subdirectory(cluster)
  add_subdirectory(api)
  add_subdirectory(host)
  add_subdirectory(repair)
endif()
