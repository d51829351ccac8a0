# Go wants a module's tests inside it. clients/go/scripts/build.sh builds all of these, with the race detector.
if(ESCROW_SANITIZE)
  return()
endif()
set(library "${PROJECT_SOURCE_DIR}/clients/go")

add_test(NAME go_library_test COMMAND with-databases "${library}/scripts/test.sh")
set_tests_properties(go_library_test PROPERTIES LABELS clients TIMEOUT 900 COST 30
  ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:$<TARGET_FILE_DIR:escrow-broker>")

escrow_conformance_test(go ADAPTER env "GORACE=halt_on_error=1 atexit_sleep_ms=0" "${library}/build/conformance")
