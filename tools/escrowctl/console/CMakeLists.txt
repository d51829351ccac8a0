# The page's files, as they are, become the strings of one source file.
file(GLOB_RECURSE page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
add_custom_command(OUTPUT page_files.cc
  COMMAND "${CMAKE_COMMAND}" "-DFILES=${page_files}" -DOUTPUT=page_files.cc
          -P "${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake"
  DEPENDS Embed.cmake ${page_files}
  VERBATIM)
escrow_library(escrowctl_page "${CMAKE_CURRENT_BINARY_DIR}/page_files.cc")

# All that needs no gRPC.
escrow_library(escrowctl_site http_server.cc site.cc)
target_link_libraries(escrowctl_site
  PUBLIC absl::statusor
  PRIVATE escrowctl_page PkgConfig::httplib OpenSSL::Crypto nlohmann_json::nlohmann_json)
target_compile_options(escrowctl_site PRIVATE -Og)

target_sources(escrowctl PRIVATE broker_calls.cc)
target_link_libraries(escrowctl PRIVATE escrowctl_site)
