add_test(NAME Manual.EveryLinkLeadsSomewhere
  COMMAND node "${CMAKE_CURRENT_SOURCE_DIR}/links_test.js" "${CMAKE_COMMAND}" "${PROJECT_BINARY_DIR}/docs")
set_tests_properties(Manual.EveryLinkLeadsSomewhere PROPERTIES LABELS docs TIMEOUT 60)

add_test(NAME Manual.TheTutorialRunsAsWritten
  COMMAND node "${CMAKE_CURRENT_SOURCE_DIR}/tutorial_test.js" "$<TARGET_FILE_DIR:escrow-broker>")
set_tests_properties(Manual.TheTutorialRunsAsWritten PROPERTIES LABELS docs TIMEOUT 300)
