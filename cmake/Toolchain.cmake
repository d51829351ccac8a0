# Compiler settings, and the functions that declare the project's own targets.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

# A parent project's choices that would break these targets. Its own targets keep them.
set(CMAKE_UNITY_BUILD OFF)
if(BUILD_SHARED_LIBS AND CMAKE_CXX_VISIBILITY_PRESET)
  set(CMAKE_CXX_VISIBILITY_PRESET default)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  find_program(CCACHE ccache)
  if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
  endif()
endif()

# Before 1.0, a release keeps the ABI of those with the same minor version.
string(REGEX MATCH "^[0-9]+\\.[0-9]+" ESCROW_ABI_VERSION "${PROJECT_VERSION}")

# Keeps the checkout's path out of the binaries, so that ccache can serve any checkout.
add_compile_options("-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")

# For test programs and sanitized builds. What is shipped keeps the system's linker.
set(ESCROW_QUICK_LINKER "")
if(ESCROW_BUILD_TESTS)
  find_program(MOLD mold)
  if(MOLD)
    set(ESCROW_QUICK_LINKER -fuse-ld=mold)
  endif()
endif()

if(ESCROW_SANITIZE)
  add_compile_options(-fsanitize=${ESCROW_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ESCROW_SANITIZE} ${ESCROW_QUICK_LINKER})
  if(CMAKE_CXX_FLAGS_RELEASE MATCHES "-O0")
    # Last on the command line: a target that asks for -Og or -O1 to save time would lose it here.
    string(APPEND CMAKE_CXX_COMPILE_OBJECT " -O0")
  endif()
  if(ESCROW_SANITIZE STREQUAL "thread")
    # With this macro, Protobuf's headers do not match the installed library. libstdc++ still has to
    # know of TSan, for its reference counts.
    add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
  endif()
endif()

# Clang spends half of its time on a small unit parsing the same headers, so sanitized builds
# precompile them. GCC gains little from that, and in its builds a missing include shows.
set(ESCROW_COMMON_HEADERS "")
if(ESCROW_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(ESCROW_COMMON_HEADERS
    <algorithm> <chrono> <filesystem> <fstream> <functional> <future> <map> <random> <set> <thread>
    <absl/container/btree_map.h> <absl/container/flat_hash_map.h> <absl/status/statusor.h>
    <absl/strings/str_format.h> <absl/strings/str_split.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/map_entry.h>
    <google/protobuf/map_field_inl.h> <google/protobuf/message.h> <grpcpp/grpcpp.h> <nlohmann/json.hpp>)
  # The headers serve only units that agree with them on these.
  add_compile_options(-fPIC -fno-semantic-interposition -pthread)
  add_compile_options("-fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/cmake/sanitizer-ignorelist.txt")
  # Or each start of a program would relocate the sanitizers' megabytes of tables.
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -no-pie")
endif()

# escrow_precompile(TARGET header...) makes a set of headers for escrow_use_headers.
function(escrow_precompile target)
  if(ESCROW_COMMON_HEADERS)
    file(CONFIGURE OUTPUT ${target}.cc CONTENT "")
    add_library(${target} OBJECT "${CMAKE_CURRENT_BINARY_DIR}/${target}.cc")
    target_compile_options(${target} PRIVATE -w)
    target_precompile_headers(${target} PRIVATE ${ESCROW_COMMON_HEADERS} ${ARGN})
  endif()
endfunction()

function(escrow_use_headers target headers)
  if(TARGET ${headers})
    target_precompile_headers(${target} REUSE_FROM ${headers})
  endif()
endfunction()

escrow_precompile(escrow_headers)

function(escrow_configure_target target)
  escrow_use_headers(${target} escrow_headers)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_definitions(${target} PRIVATE ESCROW_VERSION="${PROJECT_VERSION}")
  # GCC 12 reports overlaps that do not exist in std::string (GCC bug 105329), and takes a
  # designated initializer that leaves a field at its default for a mistake. Clang reports that
  # libstdc++ 12's stable_sort uses a deprecated function.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor
    -Wno-missing-field-initializers
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-subobject-linkage>
    $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>
    $<$<BOOL:${ESCROW_WARNINGS_AS_ERRORS}>:-Werror>)
  # Most compile time goes to the headers of gRPC, Protobuf and Abseil, so a target's files are
  # compiled together. Their file-local names must therefore differ.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
endfunction()

function(escrow_library target)
  add_library(${target} STATIC ${ARGN})
  escrow_configure_target(${target})
endfunction()

function(escrow_executable target)
  add_executable(${target} ${ARGN})
  escrow_configure_target(${target})
endfunction()

# Makes a library one that users link, directly or not: shared if BUILD_SHARED_LIBS is on, and fit
# to go into a shared library otherwise.
function(escrow_configure_sdk_target target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL "")
  # No program replaces their functions, so these still inline.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  if(BUILD_SHARED_LIBS)
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${ESCROW_ABI_VERSION})
    escrow_limit_exports(${target} "${PROJECT_SOURCE_DIR}/cmake/sdk-exports.map")
  endif()
  escrow_build_on_demand(${target})
endfunction()

function(escrow_sdk_library target)
  add_library(${target} ${ARGN})
  escrow_configure_target(${target})
  escrow_configure_sdk_target(${target})
endfunction()

# The library is also never unloaded, since Protobuf and gRPC keep pointers into it.
function(escrow_limit_exports target map)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${map}" LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS "${map}")
endfunction()

# A parent project builds only what it links, unless it installs Escrow.
function(escrow_build_on_demand target)
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT ESCROW_INSTALL)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# Gives the library its name Escrow::NAME, and the headers in this folder's include/.
function(escrow_publish target name)
  add_library(Escrow::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
endfunction()
