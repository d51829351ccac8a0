# Installs the manual, and the examples that it links to at the paths that they have here.

set(doc_dir "${CMAKE_INSTALL_DATAROOTDIR}/doc/escrow")

install(FILES ../README.md ../CHANGELOG.md ../CONTRIBUTING.md ../LICENSE DESTINATION "${doc_dir}" COMPONENT tools)
foreach(folder docs producer-sdk/examples consumer-sdk/examples)
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/${folder}/" DESTINATION "${doc_dir}/${folder}" COMPONENT tools
    PATTERN CMakeLists.txt EXCLUDE)
endforeach()
# Two of the examples include it.
install(FILES ../common/status_macros.h DESTINATION "${doc_dir}/common" COMPONENT tools)
# The libraries' pages and sources of examples, without what their builds leave beside them.
file(GLOB client_pages RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/clients/*/README.md")
file(GLOB_RECURSE client_examples RELATIVE "${PROJECT_SOURCE_DIR}"
  "${PROJECT_SOURCE_DIR}/clients/go/examples/*.go"
  "${PROJECT_SOURCE_DIR}/clients/java/examples/*.java"
  "${PROJECT_SOURCE_DIR}/clients/node/examples/*.ts"
  "${PROJECT_SOURCE_DIR}/clients/python/examples/*.py")
foreach(file IN LISTS client_pages client_examples)
  cmake_path(GET file PARENT_PATH folder)
  install(FILES "${PROJECT_SOURCE_DIR}/${file}" DESTINATION "${doc_dir}/${folder}" COMPONENT tools)
endforeach()
