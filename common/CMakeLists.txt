# Headers only, so an installed Escrow does not need it.
find_path(ESCROW_UTFCPP_DIR utf8/checked.h PATH_SUFFIXES utf8cpp)
if(NOT ESCROW_UTFCPP_DIR)
  message(FATAL_ERROR "Escrow needs UTF8-CPP. On Debian: apt-get install libutfcpp-dev")
endif()

escrow_sdk_library(escrow_common address.cc request_checks.cc spelling.cc units.cc utf8.cc)
target_include_directories(escrow_common SYSTEM PRIVATE "${ESCROW_UTFCPP_DIR}")
target_link_libraries(escrow_common PUBLIC absl::statusor absl::strings)

# The frames of RocketMQ's Remoting protocol, for the broker and the benchmark. No SDK has them.
if(ESCROW_BUILD_PROGRAMS)
  escrow_library(escrow_remoting_frames remoting/frame.cc)
  target_link_libraries(escrow_remoting_frames PUBLIC escrow_common PRIVATE PkgConfig::simdjson)
endif()
