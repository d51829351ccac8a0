file(GLOB targets CONFIGURE_DEPENDS *_target.cc)
escrow_library(escrow_fuzz_targets inline_broker.cc ${targets})
target_link_libraries(escrow_fuzz_targets PUBLIC escrow_runtime escrow_inline_host PkgConfig::glog)

if(ESCROW_SANITIZE MATCHES "fuzzer")
  escrow_executable(escrow-fuzz libfuzzer_main.cc)
  target_link_libraries(escrow-fuzz PRIVATE escrow_fuzz_targets)
  target_link_options(escrow-fuzz PRIVATE -fsanitize=fuzzer)
endif()

find_package(rapidcheck CONFIG REQUIRED)
escrow_test(properties_test LABEL unit SOURCES properties_test.cc LINKS escrow_fuzz_targets rapidcheck)
