# Compiler settings, and the two functions that declare the project's own targets.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
endif()

# Keeps the checkout's path out of the binaries, so that ccache can serve any checkout.
add_compile_options("-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")

if(ESCROW_SANITIZE)
  add_compile_options(-fsanitize=${ESCROW_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ESCROW_SANITIZE})
endif()

function(escrow_configure_target target)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_definitions(${target} PRIVATE ESCROW_VERSION="${PROJECT_VERSION}")
  # GCC 12 reports overlaps that do not exist in std::string (GCC bug 105329), and takes a
  # designated initializer that leaves a field at its default for a mistake.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor
    -Wno-missing-field-initializers
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-subobject-linkage>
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
