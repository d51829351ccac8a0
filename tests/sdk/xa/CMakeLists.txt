enable_language(C)

function(escrow_c_program target source)
  add_executable(${target} ${source})
  set_target_properties(${target} PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes
    $<$<BOOL:${ESCROW_WARNINGS_AS_ERRORS}>:-Werror>)
  if(ESCROW_SANITIZE)
    # The library that it loads needs the sanitizers' C++ runtime.
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endfunction()

escrow_c_program(xa-driver driver.c)
target_link_libraries(xa-driver PRIVATE Escrow::xa Threads::Threads)

escrow_c_program(xa-loader loader.c)
target_include_directories(xa-loader PRIVATE "${PROJECT_SOURCE_DIR}/consumer-sdk/include")
target_link_libraries(xa-loader PRIVATE ${CMAKE_DL_LIBS})
if(ESCROW_SANITIZE)
  # AddressSanitizer finds the C++ runtime only if it is there from the start.
  target_link_options(xa-loader PRIVATE LINKER:--no-as-needed -lstdc++)
  # It calls the switch through declarations of its own on purpose, as a foreign manager does.
  target_compile_options(xa-loader PRIVATE $<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>)
endif()

escrow_test(xa_test LABEL e2e ONE_PROCESS
  SOURCES ../fixture.cc faults_test.cc session_test.cc switch_test.cc
  LINKS Escrow::testing escrow_protos escrow_test_support absl::flat_hash_map)
target_compile_definitions(xa_test PRIVATE ESCROW_XA_LIBRARY="$<TARGET_FILE:escrow_xa>")
add_dependencies(xa_test xa-driver xa-loader)
if(BUILD_SHARED_LIBS)
  target_link_libraries(xa_test PRIVATE Escrow::xa)
endif()
