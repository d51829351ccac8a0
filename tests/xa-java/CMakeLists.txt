include(UseJava)

escrow_find_jars(bitronix btm geronimo-jta-1.2-spec slf4j-api slf4j-simple postgresql)
escrow_find_jars(junit junit4 hamcrest)
escrow_find_jars(protobuf protobuf)
file(GLOB sources CONFIGURE_DEPENDS *.java)
escrow_jar(xa_java_programs NAME xa-java-tests
  SOURCES ${sources} "${PROJECT_SOURCE_DIR}/java-sdk/examples/Billing.java"
  LINKS escrow_java escrow_java_protos ${protobuf} ${bitronix} ${junit})

escrow_test(xa_java_test LABEL e2e ONE_PROCESS
  SOURCES ../sdk/fixture.cc xa_java_test.cc
  LINKS Escrow::consumer escrow_protos escrow_test_databases absl::flat_hash_map)
get_target_property(jar xa_java_programs JAR_FILE)
target_compile_definitions(xa_java_test PRIVATE
  ESCROW_JAVA="${Java_JAVA_EXECUTABLE}" ESCROW_TEST_JAR="${jar}")
add_dependencies(xa_java_test xa_java_programs)
