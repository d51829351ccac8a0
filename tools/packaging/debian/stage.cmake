# Run by CPack: adds the files that the packages have and `cmake --install` does not.

set(readable OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})

file(COPY "${CMAKE_CURRENT_LIST_DIR}/../escrow.toml"
  DESTINATION "${CPACK_TEMPORARY_DIRECTORY}/broker/etc/escrow" FILE_PERMISSIONS ${readable})

# Debian's zsh looks in site-functions only under /usr/local.
set(zsh "${CPACK_TEMPORARY_DIRECTORY}/tools/usr/share/zsh")
if(EXISTS "${zsh}/site-functions")
  file(RENAME "${zsh}/site-functions" "${zsh}/vendor-completions")
endif()

foreach(component IN LISTS CPACK_COMPONENTS_ALL)
  string(TOUPPER ${component} upper)
  file(COPY "${CMAKE_CURRENT_LIST_DIR}/copyright"
    DESTINATION "${CPACK_TEMPORARY_DIRECTORY}/${component}/usr/share/doc/${CPACK_DEBIAN_${upper}_PACKAGE_NAME}"
    FILE_PERMISSIONS ${readable})
endforeach()
