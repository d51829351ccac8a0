# Under a sanitizer, tests/sdk takes the C++ SDKs through the same rules.
if(ESCROW_SANITIZE)
  return()
endif()

add_subdirectory("${PROJECT_SOURCE_DIR}/clients/conformance" "${PROJECT_BINARY_DIR}/clients/conformance")

# Quotes each word for the shell that the suite starts a command with.
function(escrow_shell_words result)
  list(TRANSFORM ARGN REPLACE "'" "'\\\\''")
  list(JOIN ARGN "' '" words)
  set(${result} "'${words}'" PARENT_SCOPE)
endfunction()

# escrow_conformance_test(LANGUAGE ADAPTER word...)
# Adds the test Conformance.LANGUAGE, which runs the suite on that adapter with C++ as its peer.
function(escrow_conformance_test language)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ADAPTER")
  escrow_shell_words(adapter ${arg_ADAPTER})
  add_test(NAME Conformance.${language} COMMAND escrow-conformance --adapter "${adapter}")
  set_tests_properties(Conformance.${language} PROPERTIES LABELS clients TIMEOUT 1800 COST 150)
endfunction()

# Adds the test Bank.PAYER.RECEIVER for two languages' bank examples.
function(escrow_bank_test payer receiver)
  foreach(role payer receiver)
    set(bank "${PROJECT_SOURCE_DIR}/clients/${${role}}/examples/bank")
    if("${${role}}" STREQUAL "cpp")
      set(bank "$<TARGET_FILE:bank>")
    endif()
    escrow_shell_words(${role}_command "${bank}")
  endforeach()
  add_test(NAME Bank.${payer}.${receiver}
    COMMAND escrow-conformance --payer "${payer_command}" --receiver "${receiver_command}")
  set_tests_properties(Bank.${payer}.${receiver} PROPERTIES LABELS clients TIMEOUT 600 COST 20)
endfunction()

escrow_conformance_test(cpp ADAPTER $<TARGET_FILE:escrow-conformance-adapter>)
set_tests_properties(Conformance.cpp PROPERTIES LABELS e2e)

# Each library pays the next one, in a ring.
file(GLOB libraries CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/clients"
  "${PROJECT_SOURCE_DIR}/clients/*/scripts/build.sh")
list(TRANSFORM libraries REPLACE "/.*" "")
set(payer cpp)
foreach(receiver IN LISTS libraries ITEMS cpp)
  escrow_bank_test(${payer} ${receiver})
  set(payer ${receiver})
endforeach()
