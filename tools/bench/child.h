// What it takes to run a server of one's own: a directory, a port and a process.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace escrow::bench {

// A new one, with a name of its own.
absl::StatusOr<std::filesystem::path> MakeDirectoryIn(const std::filesystem::path& parent);

// A free address on loopback, kept from others by a socket that is added to `sockets`. A server
// that sets SO_REUSEADDR can still bind it.
absl::StatusOr<std::string> ReserveAddress(std::vector<int>& sockets);

// Starts a program that dies with the calling thread, in a process group of its own. Its standard
// error is appended to `err`.
pid_t Spawn(std::vector<std::string> args, int out, const std::filesystem::path& err);
std::string ReadLine(int descriptor);

// To append to an error. Empty if the log is.
std::string EndOfLog(const std::string& whose, const std::filesystem::path& path);

}  // namespace escrow::bench
