add_test(NAME Manual.EveryLinkLeadsSomewhere COMMAND node "${CMAKE_CURRENT_SOURCE_DIR}/links_test.js")
set_tests_properties(Manual.EveryLinkLeadsSomewhere PROPERTIES LABELS docs TIMEOUT 60)
