#include "tools/bench/compare/sandbox.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/child.h"
#include "tools/bench/run.h"

namespace escrow::bench {
namespace {

constexpr uid_t kNobody = 65534;
constexpr std::chrono::milliseconds kChildPoll(10);
constexpr std::chrono::minutes kLongestStart(2);

// Leaves it unreaped, so that its id stays its own.
bool HasEnded(pid_t child) {
  siginfo_t info{};
  return ::waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

}  // namespace

Sandbox::~Sandbox() {
  for (; !servers_.empty(); servers_.pop_back()) {
    ::kill(servers_.back().pid, servers_.back().stop_signal);
    ::waitpid(servers_.back().pid, nullptr, 0);
  }
  for (const int socket : sockets_) ::close(socket);
  std::error_code ignored;
  if (!directory_.empty()) std::filesystem::remove_all(directory_, ignored);
}

absl::Status Sandbox::Make(const std::filesystem::path& parent, User user) {
  ESCROW_ASSIGN_OR_RETURN(directory_, MakeDirectoryIn(std::filesystem::absolute(parent)));
  as_nobody_ = user == User::kNeverRoot && ::geteuid() == 0;
  if (!as_nobody_) return absl::OkStatus();
  if (::chown(directory_.c_str(), kNobody, kNobody) == 0 &&
      Execute({"test", "-w", directory_}).ok()) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError("under root it runs as the user nobody, who cannot reach " +
                                     parent.string() + "; give another --dir");
}

absl::StatusOr<int> Sandbox::ReservePort() {
  ESCROW_ASSIGN_OR_RETURN(const std::string address, ReserveAddress(sockets_));
  return std::stoi(address.substr(address.rfind(':') + 1));
}

absl::Status Sandbox::Write(const std::string& name, const std::string& content) const {
  const std::filesystem::path path = directory_ / name;
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const bool written = file >= 0 &&
                       ::write(file, content.data(), content.size()) == std::ssize(content) &&
                       (!as_nobody_ || ::fchown(file, kNobody, kNobody) == 0);
  const absl::Status status =
      absl::ErrnoToStatus(written ? 0 : errno, "cannot write " + path.string());
  if (file >= 0) ::close(file);
  return status;
}

absl::StatusOr<pid_t> Sandbox::Launch(const Command& command, const std::string& output,
                                      int stop_signal) const {
  // A change of user clears the signal that ends it with this thread.
  Command full = {"setpriv", "--pdeathsig", stop_signal == SIGQUIT ? "QUIT" : "KILL"};
  const std::string nobody = absl::StrCat(kNobody);
  if (as_nobody_) full.insert(full.end(), {"--reuid", nobody, "--regid", nobody, "--clear-groups"});
  const char* path = std::getenv("PATH");
  full.insert(full.end(), {"env", "--ignore-environment", "--chdir", directory_,
                           absl::StrCat("PATH=", path == nullptr ? "/usr/bin:/bin" : path),
                           "HOME=" + directory_.string(), "LC_ALL=C.UTF-8"});
  full.insert(full.end(), command.begin(), command.end());
  const int out =
      ::open((directory_ / output).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (out < 0) return absl::ErrnoToStatus(errno, "cannot write in " + directory_.string());
  const pid_t child = Spawn(std::move(full), out, directory_ / "log");
  ::close(out);
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot start a process");
  return child;
}

absl::Status Sandbox::Failure(const Command& command, const std::string& how) const {
  const std::string& program = *std::ranges::find_if(
      command, [](const std::string& word) { return word.find('=') == std::string::npos; });
  return absl::InternalError(
      absl::StrCat(program, " ", how, EndOfLog("The server", directory_ / "log")));
}

absl::StatusOr<std::string> Sandbox::Execute(const Command& command) const {
  ::unlink((directory_ / "output").c_str());
  ESCROW_ASSIGN_OR_RETURN(const pid_t child, Launch(command, "output", SIGKILL));
  while (!HasEnded(child)) {
    if (WasInterrupted()) ::kill(-child, SIGTERM);
    std::this_thread::sleep_for(kChildPoll);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  if (status != 0) return Failure(command, "failed");
  std::ostringstream output;
  output << std::ifstream(directory_ / "output").rdbuf();
  return output.str();
}

absl::Status Sandbox::Serve(const Command& command, absl::FunctionRef<bool()> is_ready,
                            int stop_signal) {
  ESCROW_ASSIGN_OR_RETURN(const pid_t child, Launch(command, "log", stop_signal));
  servers_.push_back({child, stop_signal});
  const Clock::time_point deadline = Clock::now() + kLongestStart;
  while (!is_ready()) {
    if (WasInterrupted() || HasEnded(child) || Clock::now() > deadline) {
      return Failure(command, "did not start; tools/compare.sh installs what it needs");
    }
    std::this_thread::sleep_for(5 * kChildPoll);
  }
  return absl::OkStatus();
}

bool IsListening(int port) {
  const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<std::uint16_t>(port)),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const bool connected =
      ::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  ::close(socket);
  return connected;
}

Orphanage::Orphanage() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

Orphanage::~Orphanage() {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(30);
  while (Clock::now() < deadline) {
    const pid_t ended = ::waitpid(-1, nullptr, WNOHANG);
    if (ended < 0) return;
    if (ended == 0) std::this_thread::sleep_for(kChildPoll);
  }
}

}  // namespace escrow::bench
