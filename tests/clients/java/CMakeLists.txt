# Debian's JDK goes with Debian's jars, whatever other JDK is on the PATH.
if(NOT DEFINED JAVA_HOME AND EXISTS /usr/lib/jvm/default-java/bin/javac)
  set(JAVA_HOME /usr/lib/jvm/default-java)
endif()
find_package(Java 17 REQUIRED COMPONENTS Development)
include(UseJava)

# escrow_find_jars(VARIABLE name...)
function(escrow_find_jars variable)
  set(paths)
  foreach(name IN LISTS ARGN)
    find_jar(${name}_JAR ${name})
    if(NOT ${name}_JAR)
      message(FATAL_ERROR "${name}.jar is missing. tools/build.sh --tests installs it.")
    endif()
    list(APPEND paths "${${name}_JAR}")
  endforeach()
  set(${variable} ${paths} PARENT_SCOPE)
endfunction()

# clients/java/scripts/build.sh makes the jar.
set(java "${PROJECT_SOURCE_DIR}/clients/java")
set(definitions
  ESCROW_JAVA="${Java_JAVA_EXECUTABLE}" ESCROW_TEST_JAR="${java}/target/tests/escrow-tests.jar")
set(ESCROW_JAVA_TEST_DEFINITIONS ${definitions} PARENT_SCOPE)

# The time of these tests goes to the JVM. Under a sanitizer, xa_test runs the broker's side of XA.
if(ESCROW_SANITIZE)
  return()
endif()

escrow_test(xa_java_test LABEL clients ONE_PROCESS
  SOURCES ../../sdk/fixture.cc xa_java_test.cc
  LINKS Escrow::consumer escrow_protos escrow_test_databases absl::flat_hash_map)
target_compile_definitions(xa_java_test PRIVATE ${definitions})

escrow_test(jms_test LABEL clients SOURCES jms/jms_test.cc LINKS escrow_test_cluster absl::strings)
target_compile_definitions(jms_test PRIVATE ${definitions})

escrow_conformance_test(java ADAPTER "${java}/conformance/adapter.sh")

add_subdirectory(applications)
