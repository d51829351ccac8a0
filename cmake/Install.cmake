# What `cmake --install` installs. The components are those of the Debian packages.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Escrow")
set(data_dir "${CMAKE_INSTALL_DATADIR}/escrow")
set(packaging "${PROJECT_SOURCE_DIR}/tools/packaging")

# Lets a program or library find the shared SDKs wherever the prefix is moved.
function(escrow_find_libraries_from folder)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH libraries "${folder}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set_property(TARGET ${ARGN} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${libraries}")
  endif()
endfunction()

# escrow_install_libraries(PART target...): a part that EscrowConfig.cmake loads on request.
function(escrow_install_libraries part)
  escrow_find_libraries_from("${CMAKE_INSTALL_FULL_LIBDIR}" ${ARGN})
  install(TARGETS ${ARGN} EXPORT escrow_${part} COMPONENT dev INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT escrow_${part} NAMESPACE Escrow:: DESTINATION "${config_dir}" COMPONENT dev)
endfunction()

# --- Libraries

escrow_install_libraries(sdk
  escrow_common escrow_protos escrow_sdk_common escrow_sql escrow_producer escrow_consumer)
escrow_install_libraries(databases escrow_databases)
set(escrow_adapters "")
foreach(name postgres mysql sqlite)
  if(TARGET escrow_${name})
    escrow_install_libraries(${name} escrow_${name})
    list(APPEND escrow_adapters ${name})
  endif()
endforeach()
install(DIRECTORY sdk-common/include/ producer-sdk/include/ consumer-sdk/include/ TYPE INCLUDE COMPONENT dev)

escrow_find_libraries_from("${CMAKE_INSTALL_FULL_LIBDIR}" escrow_xa)
install(TARGETS escrow_xa COMPONENT xa)

if(ESCROW_BUILD_TEST_KIT)
  escrow_install_libraries(testing
    escrow_records escrow_storage escrow_core escrow_runtime escrow_inline_host escrow_testing)
  install(DIRECTORY test-kit/include/ TYPE INCLUDE COMPONENT dev)
endif()

file(RELATIVE_PATH headers_from_libraries "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/EscrowConfig.cmake.in package/EscrowConfig.cmake @ONLY)
write_basic_package_version_file(package/EscrowConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES
    cmake/LibraryDependencies.cmake
    "${PROJECT_BINARY_DIR}/package/EscrowConfig.cmake"
    "${PROJECT_BINARY_DIR}/package/EscrowConfigVersion.cmake"
  DESTINATION "${config_dir}" COMPONENT dev)
install(DIRECTORY protos/escrow DESTINATION "${data_dir}/protos" COMPONENT dev)

# Maven builds these, and not under a sanitizer.
if(ESCROW_INSTALL_JAVA)
  set(java_dir "${PROJECT_SOURCE_DIR}/build/release/java")
  install(FILES "${java_dir}/escrow-xa.jar" "${java_dir}/escrow.rar"
    DESTINATION "${CMAKE_INSTALL_DATADIR}/java" COMPONENT java OPTIONAL)
  install(DIRECTORY "${java_dir}/escrow" DESTINATION "${CMAKE_INSTALL_DATADIR}/java" COMPONENT java OPTIONAL)
  install(DIRECTORY "${java_dir}/maven-repo" DESTINATION "${CMAKE_INSTALL_DATADIR}" COMPONENT java OPTIONAL)
endif()

if(NOT ESCROW_BUILD_PROGRAMS)
  return()
endif()

# --- Programs

escrow_find_libraries_from("${CMAKE_INSTALL_FULL_BINDIR}" escrow-broker escrowctl escrow-bench)

install(TARGETS escrow-broker COMPONENT broker)
# systemd reads lib/, whatever the folder for libraries is called.
install(FILES "${packaging}/escrow-broker.service" DESTINATION lib/systemd/system COMPONENT broker)
install(FILES "${packaging}/sysusers.conf" RENAME escrow.conf DESTINATION lib/sysusers.d COMPONENT broker)
install(FILES "${packaging}/escrow.toml" "${packaging}/alerts.yml" "${packaging}/dashboard.json"
  DESTINATION "${data_dir}" COMPONENT broker)

install(TARGETS escrowctl escrow-bench COMPONENT tools)
add_subdirectory(docs)

# escrow_install_completion(SHELL folder file): the script that escrowctl prints for that shell.
function(escrow_install_completion shell folder file)
  set(script "${PROJECT_BINARY_DIR}/package/completion.${shell}")
  add_custom_command(OUTPUT "${script}" COMMAND escrowctl completion ${shell} > "${script}" DEPENDS escrowctl)
  add_custom_target(escrow_${shell}_completion ALL DEPENDS "${script}")
  install(FILES "${script}" RENAME ${file} DESTINATION "${CMAKE_INSTALL_DATADIR}/${folder}" COMPONENT tools)
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  escrow_install_completion(bash bash-completion/completions escrowctl)
  escrow_install_completion(zsh zsh/site-functions _escrowctl)
  escrow_install_completion(fish fish/vendor_completions.d escrowctl.fish)
endif()
