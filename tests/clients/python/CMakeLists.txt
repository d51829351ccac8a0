# clients/python/scripts/build.sh makes this environment.
set(library "${PROJECT_SOURCE_DIR}/clients/python")
set(python "${library}/.venv/bin/python")

add_test(NAME Library.python COMMAND with-databases "${python}" -m pytest
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(Library.python PROPERTIES LABELS clients TIMEOUT 1800 COST 60
  ENVIRONMENT_MODIFICATION
  "PATH=path_list_prepend:$<TARGET_FILE_DIR:escrow-broker>;PYTHONDONTWRITEBYTECODE=unset:")

escrow_conformance_test(python ADAPTER "${python}" "${library}/conformance/adapter.py")
