escrow_sdk_library(escrow_common address.cc spelling.cc units.cc)
target_link_libraries(escrow_common PUBLIC absl::statusor absl::strings)
