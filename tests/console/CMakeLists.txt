# Each file starts a broker and a console of its own.
foreach(subject IN ITEMS guards page)
  add_test(NAME Console.${subject} COMMAND node "${CMAKE_CURRENT_SOURCE_DIR}/${subject}_test.js")
  set_tests_properties(Console.${subject} PROPERTIES LABELS e2e TIMEOUT 600
    ENVIRONMENT "ESCROW_BINARIES=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endforeach()
