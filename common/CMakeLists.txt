escrow_library(escrow_common units.cc)
target_link_libraries(escrow_common PUBLIC absl::statusor absl::strings)
