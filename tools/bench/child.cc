#include "tools/bench/child.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace escrow::bench {

absl::StatusOr<std::filesystem::path> MakeDirectoryIn(const std::filesystem::path& parent) {
  std::string pattern = parent / "escrow-bench-XXXXXX";
  if (::mkdtemp(pattern.data()) != nullptr) return pattern;
  return absl::ErrnoToStatus(errno,
                             "cannot make a directory in " + parent.string() + " (see --dir)");
}

absl::StatusOr<std::string> ReserveAddress(std::vector<int>& sockets) {
  const int socket = sockets.emplace_back(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket, generic, size) != 0 || ::getsockname(socket, generic, &size) != 0) {
    return absl::ErrnoToStatus(errno, "cannot find a free port on 127.0.0.1");
  }
  return absl::StrCat("127.0.0.1:", ntohs(address.sin_port));
}

pid_t Spawn(std::vector<std::string> args, int out, const std::filesystem::path& err) {
  std::vector<char*> pointers(args.size() + 1);
  for (std::size_t i = 0; i < args.size(); ++i) pointers[i] = args[i].data();
  const pid_t child = ::fork();
  if (child != 0) return child;

  // Other threads may have held locks at the fork, so nothing below may allocate.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Ctrl-C is for the benchmark, which has requests to finish.
  ::setpgid(0, 0);
  ::dup2(out, STDOUT_FILENO);
  ::dup2(::open(err.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDERR_FILENO);
  ::execvp(pointers[0], pointers.data());
  ::_exit(127);
}

std::string ReadLine(int descriptor) {
  std::string line;
  for (char next = 0; ::read(descriptor, &next, 1) == 1 && next != '\n';) line += next;
  return line;
}

std::string EndOfLog(const std::string& whose, const std::filesystem::path& path) {
  constexpr std::size_t kLines = 5;
  std::ifstream log(path);
  std::deque<std::string> lines;
  for (std::string line; std::getline(log, line);) {
    lines.push_back(line);
    if (lines.size() > kLines) lines.pop_front();
  }
  return lines.empty() ? "" : "\n" + whose + "'s log ends:\n" + absl::StrJoin(lines, "\n");
}

}  // namespace escrow::bench
