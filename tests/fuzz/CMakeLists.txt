file(GLOB targets CONFIGURE_DEPENDS *_target.cc)
escrow_library(escrow_fuzz_targets inline_broker.cc ${targets})
target_link_libraries(escrow_fuzz_targets PUBLIC escrow_runtime escrow_inline_host PkgConfig::glog)

# Declared in every preset so that clang-tidy sees it, and built only for the fuzzer.
file(GLOB parser_targets CONFIGURE_DEPENDS parsers/*_target.cc)
escrow_library(escrow_parser_targets ${parser_targets})
set_target_properties(escrow_parser_targets PROPERTIES EXCLUDE_FROM_ALL ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(escrow_parser_targets PUBLIC
  escrow_api escrow_config escrow_fuzz_targets escrow_link_protos escrow_remoting_wire
  escrow_rocketmq_protos escrow_sdk_common escrow_launcher escrowctl_events escrowctl_lists
  absl::time nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::httplib PkgConfig::xxhash)
target_include_directories(escrow_parser_targets PUBLIC
  "${PROJECT_SOURCE_DIR}/producer-sdk/include" "${PROJECT_SOURCE_DIR}/consumer-sdk/include")

# What -fsanitize=fuzzer-no-link stands for. Under that name, the precompiled headers refuse it.
set(coverage -fsanitize-coverage=inline-8bit-counters,indirect-calls,pc-table,stack-depth,trace-cmp)

# Has a target, and the project's libraries that it links, report their coverage to libFuzzer.
# That makes them a third slower to compile, so the rest of the build goes without.
function(escrow_guide_fuzzer target)
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(imported ${target} IMPORTED)
  get_target_property(alias_of ${target} ALIASED_TARGET)
  get_target_property(options ${target} COMPILE_OPTIONS)
  if(imported OR coverage IN_LIST options)
    return()
  elseif(alias_of)
    set(links ${alias_of})
  else()
    target_compile_options(${target} PRIVATE ${coverage})
    get_target_property(links ${target} LINK_LIBRARIES)
  endif()
  foreach(link IN LISTS links)
    escrow_guide_fuzzer(${link})
  endforeach()
endfunction()

if(ESCROW_BUILD_FUZZER)
  # The libraries of these hold much else, which need not report its coverage.
  set(parsers
    broker/api/rocketmq/grpc/conversions.cc
    broker/cluster/founding/lineage.cc
    broker/cluster/founding/roll_call.cc
    broker/cluster/identity.cc
    broker/cluster/roster.cc
    broker/host/cluster/message_chunker.cc
    broker/host/net/client_hello.cc
    consumer-sdk/src/xa/arguments.cc
    sdk-common/src/drivers/mysql_url.cc
    sdk-common/src/drivers/statement.cc
    tools/escrowctl/relay/row_event.cc)
  list(TRANSFORM parsers PREPEND "${PROJECT_SOURCE_DIR}/")
  escrow_executable(escrow-fuzz libfuzzer_main.cc ${parsers})
  target_link_libraries(escrow-fuzz PRIVATE escrow_parser_targets)
  target_link_options(escrow-fuzz PRIVATE -fsanitize=fuzzer)
  escrow_guide_fuzzer(escrow-fuzz)
endif()

find_package(rapidcheck CONFIG REQUIRED)
escrow_test(properties_test LABEL unit SOURCES properties_test.cc LINKS escrow_fuzz_targets rapidcheck)
