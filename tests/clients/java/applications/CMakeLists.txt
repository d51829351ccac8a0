# application_test(NAME boot3|boot4 class...). clients/java/scripts/build.sh compiles the classes.
function(application_test name)
  add_test(NAME ${name} COMMAND with-databases "${CMAKE_CURRENT_SOURCE_DIR}/run.sh" ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS clients TIMEOUT 1200 COST 60
    ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:$<TARGET_FILE_DIR:escrow-broker>")
endfunction()

set(starter springtest.PostgresTest springtest.OperationTest springtest.MistakesTest)
application_test(SpringStarter.Boot3 boot3 ${starter} springtest.MariaDbTest)
application_test(SpringStarter.Boot4 boot4 ${starter} springtest.ManualTest)
application_test(JavaPrograms.SafeCheckerAndLoad boot3 programtest.SafeCheckerTest programtest.DurabilityTest
  programtest.ClassicClientTest programtest.LoadTest programtest.RawCommitTest)
application_test(Jms.NarayanaAndAdapter boot3 jmstest.NarayanaKillTest jmstest.InflowTest jmstest.OutboundTest
  jmstest.ArchiveTest)
