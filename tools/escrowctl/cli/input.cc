#include "tools/escrowctl/cli/input.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

// Stops once it has more than `limit` bytes.
absl::StatusOr<std::string> ReadPast(std::FILE* input, const std::string& name, std::size_t limit) {
  std::string bytes;
  std::string piece(64 * kKiB, '\0');
  while (bytes.size() <= limit && std::feof(input) == 0) {
    bytes.append(piece, 0, std::fread(piece.data(), 1, piece.size(), input));
    if (std::ferror(input) != 0) {
      return BadUsage("cannot read ", name, ": ", std::generic_category().message(errno));
    }
  }
  return bytes;
}

}  // namespace

std::string NameOfInput(const std::string& path) { return path == "-" ? "standard input" : path; }

absl::StatusOr<std::string> ReadInput(const std::string& path, std::size_t limit,
                                      const std::string& if_too_large) {
  const bool opens = path != "-";
  std::FILE* file = opens ? std::fopen(path.c_str(), "rb") : stdin;
  if (file == nullptr) {
    return BadUsage("cannot open ", path, ": ", std::generic_category().message(errno));
  }
  absl::StatusOr<std::string> bytes = ReadPast(file, NameOfInput(path), limit);
  if (opens) std::fclose(file);
  if (!bytes.ok() || bytes->size() <= limit) return bytes;
  return Refused(NameOfInput(path), " is over the limit of ", FormatByteSize(limit), " ",
                 if_too_large);
}

}  // namespace escrow::ctl
