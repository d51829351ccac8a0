# The .deb files that CPack makes of Install.cmake's components. tools/package.sh runs it.

set(ESCROW_PACKAGE_MAINTAINER "Escrow maintainers <maintainers@escrow.invalid>"
  CACHE STRING "The Maintainer field of the Debian packages")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME escrow)
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_PACKAGE_CONTACT "${ESCROW_PACKAGE_MAINTAINER}")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Escrow, a transactional message broker")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS "${PROJECT_SOURCE_DIR}/tools/packaging/debian/stage.cmake")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
# The libraries that each binary links are added to its package's dependencies.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# escrow_debian_package(COMPONENT NAME name SECTION s DESCRIPTION text [DEPENDS|RECOMMENDS|SUGGESTS p...])
function(escrow_debian_package component)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;SECTION;DESCRIPTION" "DEPENDS;RECOMMENDS;SUGGESTS")
  string(TOUPPER ${component} upper)
  set(CPACK_DEBIAN_${upper}_DESCRIPTION "${arg_DESCRIPTION}" PARENT_SCOPE)
  foreach(field NAME SECTION DEPENDS RECOMMENDS SUGGESTS)
    if(arg_${field})
      list(JOIN arg_${field} ", " value)
      set(CPACK_DEBIAN_${upper}_PACKAGE_${field} "${value}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

escrow_debian_package(broker NAME escrow-broker SECTION net
  DESCRIPTION "The broker, with its systemd unit and configuration."
  DEPENDS "systemd-standalone-sysusers | systemd-sysusers"
  RECOMMENDS escrow-tools)
set(CPACK_DEBIAN_BROKER_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_BROKER_PACKAGE_CONTROL_EXTRA PREPEND "${PROJECT_SOURCE_DIR}/tools/packaging/debian/")

escrow_debian_package(tools NAME escrow-tools SECTION net
  DESCRIPTION "escrowctl, escrow-bench and the manual."
  SUGGESTS escrow-broker)

escrow_debian_package(xa NAME libescrow-xa SECTION libs
  DESCRIPTION "The X/Open XA switch, for C programs and transaction managers.")

escrow_debian_package(dev NAME libescrow-dev SECTION libdevel
  DESCRIPTION "The static C++ SDKs and test kit, with headers, CMake files and .proto files."
  DEPENDS "libescrow-xa (= ${PROJECT_VERSION})"
    libabsl-dev libgrpc++-dev libprotobuf-dev libssl-dev libxxhash-dev pkgconf
  SUGGESTS libpq-dev libmariadb-dev libsqlite3-dev libgoogle-glog-dev libisal-dev libleveldb-dev)

escrow_debian_package(java NAME libescrow-java SECTION java
  DESCRIPTION "The Java library and Spring Boot starter, as jars and as Maven artifacts."
  SUGGESTS default-jdk-headless)
set(CPACK_DEBIAN_JAVA_PACKAGE_ARCHITECTURE all)

include(CPack)
