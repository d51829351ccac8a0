# Finds what the libraries link, both for this build and, once installed, for find_package(Escrow).
# Each function appends the Debian package of whatever it cannot find to `escrow_missing`.
#
# A process can hold only one Abseil, Protobuf and gRPC, so a project's own are used if it has them.

macro(escrow_expect_target target package)
  if(NOT TARGET ${target})
    list(APPEND escrow_missing ${package})
    set(escrow_missing "${escrow_missing}" PARENT_SCOPE)
  endif()
endmacro()

# escrow_find_module(NAME MODULE PACKAGE [CONFIG]) gives PkgConfig::NAME. Some systems describe the
# library only to CMake, as the package CONFIG with the target CONFIG::CONFIG.
macro(escrow_find_module name module package)
  find_package(PkgConfig QUIET)
  if(NOT PKG_CONFIG_FOUND)
    escrow_expect_target(PkgConfig::${name} pkgconf)
  elseif(NOT TARGET PkgConfig::${name})
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
    if(NOT TARGET PkgConfig::${name} AND NOT "${ARGN}" STREQUAL "")
      # A package of the same name would take pkg-config's verdict for its own.
      unset(${name}_FOUND CACHE)
      find_package(${ARGN} CONFIG QUIET)
      if(TARGET ${ARGN}::${ARGN})
        add_library(PkgConfig::${name} INTERFACE IMPORTED)
        set_target_properties(PkgConfig::${name} PROPERTIES INTERFACE_LINK_LIBRARIES ${ARGN}::${ARGN})
      endif()
    endif()
    escrow_expect_target(PkgConfig::${name} ${package})
  endif()
endmacro()

function(escrow_find_for_sdk)
  find_package(Threads QUIET)
  escrow_expect_target(Threads::Threads libc6-dev)

  if(NOT TARGET absl::statusor)
    find_package(absl CONFIG QUIET)
  endif()
  escrow_expect_target(absl::statusor libabsl-dev)

  # Only its own config file knows which of Abseil's libraries a current Protobuf needs.
  if(NOT TARGET protobuf::libprotobuf)
    find_package(Protobuf CONFIG QUIET)
  endif()
  if(NOT TARGET protobuf::libprotobuf)
    # Debian ships no such file.
    find_package(Protobuf MODULE QUIET)
  endif()
  escrow_expect_target(protobuf::libprotobuf libprotobuf-dev)

  if(NOT TARGET OpenSSL::Crypto)
    find_package(OpenSSL QUIET)
  endif()
  escrow_expect_target(OpenSSL::Crypto libssl-dev)

  set(grpc gRPC::grpc++)
  # Debian's config file for gRPC fails unless the plug-ins for protoc are installed too.
  if(NOT TARGET ${grpc} AND Protobuf_CONFIG)
    find_package(gRPC CONFIG QUIET)
  endif()
  if(NOT TARGET ${grpc})
    escrow_find_module(escrow_grpc grpc++ libgrpc++-dev)
    set(grpc PkgConfig::escrow_grpc)
  endif()
  if(TARGET ${grpc} AND NOT TARGET Escrow::grpc)
    add_library(Escrow::grpc INTERFACE IMPORTED)
    set_target_properties(Escrow::grpc PROPERTIES INTERFACE_LINK_LIBRARIES ${grpc})
  endif()

  escrow_find_module(xxhash libxxhash libxxhash-dev)
endfunction()

function(escrow_find_for_postgres)
  escrow_find_module(escrow_postgres libpq libpq-dev)
endfunction()

function(escrow_find_for_mysql)
  escrow_find_module(escrow_mysql libmariadb libmariadb-dev)
endfunction()

function(escrow_find_for_sqlite)
  escrow_find_module(escrow_sqlite sqlite3 libsqlite3-dev)
endfunction()

# The test kit holds the broker's core and storage.
function(escrow_find_for_testing)
  escrow_find_module(isal libisal libisal-dev)
  escrow_find_module(glog libglog libgoogle-glog-dev glog)
  find_library(ESCROW_LEVELDB_LIBRARY leveldb)
  if(ESCROW_LEVELDB_LIBRARY AND NOT TARGET Escrow::leveldb)
    add_library(Escrow::leveldb UNKNOWN IMPORTED)
    set_target_properties(Escrow::leveldb PROPERTIES IMPORTED_LOCATION "${ESCROW_LEVELDB_LIBRARY}")
  endif()
  escrow_expect_target(Escrow::leveldb libleveldb-dev)
  find_library(ESCROW_RE2_LIBRARY re2)
  if(ESCROW_RE2_LIBRARY AND NOT TARGET Escrow::re2)
    add_library(Escrow::re2 UNKNOWN IMPORTED)
    set_target_properties(Escrow::re2 PROPERTIES IMPORTED_LOCATION "${ESCROW_RE2_LIBRARY}")
  endif()
  escrow_expect_target(Escrow::re2 libre2-dev)
endfunction()

# Words `escrow_missing` as a sentence.
function(escrow_describe_missing variable subject)
  list(REMOVE_DUPLICATES escrow_missing)
  list(JOIN escrow_missing " " packages)
  set(${variable} "${subject} needs libraries that were not found. On Debian: apt-get install ${packages}"
    PARENT_SCOPE)
endfunction()
