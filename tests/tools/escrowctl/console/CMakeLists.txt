# Each file starts a broker and a console of its own.
set(subjects guards)
# The time of the others goes to the browser, and `guards` runs the console's server under a sanitizer.
if(NOT ESCROW_SANITIZE)
  list(APPEND subjects page on_call outage)
endif()
foreach(subject IN LISTS subjects)
  add_test(NAME Console.${subject} COMMAND node "${CMAKE_CURRENT_SOURCE_DIR}/${subject}_test.js")
  set_tests_properties(Console.${subject} PROPERTIES LABELS e2e TIMEOUT 600 COST 30
    ENVIRONMENT "ESCROW_BINARIES=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endforeach()
