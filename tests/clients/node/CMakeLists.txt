# The tests are in clients/node/test, beside the packages that they need. clients/node/scripts/build.sh compiles them.
if(ESCROW_SANITIZE)
  return()
endif()

set(library "${PROJECT_SOURCE_DIR}/clients/node")

file(GLOB programs CONFIGURE_DEPENDS RELATIVE "${library}" "${library}/test/*.test.ts")
list(TRANSFORM programs REPLACE "(.*)\\.ts$" "${library}/build/\\1.js")
add_test(NAME Library.node COMMAND with-databases node --test --test-concurrency=1 --test-reporter=spec ${programs})
set_tests_properties(Library.node PROPERTIES LABELS clients TIMEOUT 1800 COST 40
  ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:$<TARGET_FILE_DIR:escrow-broker>")

escrow_conformance_test(node ADAPTER node "${library}/build/conformance/adapter.js")
