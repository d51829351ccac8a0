add_subdirectory(core)
add_subdirectory(runtime)
add_subdirectory(api)
add_subdirectory(host)
