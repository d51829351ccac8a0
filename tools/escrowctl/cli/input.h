// Files that the user names.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"

namespace escrow::ctl {

// "-" is standard input.
std::string NameOfInput(const std::string& path);

// Reads all of it. If it has more than `limit` bytes, the error goes on with `if_too_large`.
absl::StatusOr<std::string> ReadInput(const std::string& path, std::size_t limit,
                                      const std::string& if_too_large);

}  // namespace escrow::ctl
