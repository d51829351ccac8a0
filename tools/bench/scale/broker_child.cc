#include "tools/bench/scale/broker_child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <ctime>
#include <deque>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/units.h"

namespace escrow::bench {
namespace {

namespace fs = std::filesystem;

absl::Status SystemFailure(const std::string& what) {
  return absl::InternalError(absl::StrCat("cannot ", what, ": ", std::strerror(errno)));
}

}  // namespace

pid_t Spawn(std::vector<std::string> args, int out, const fs::path& err) {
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

BrokerChild::~BrokerChild() {
  Kill();
  std::error_code ignored;
  if (!directory_.empty()) fs::remove_all(directory_, ignored);
}

absl::Status BrokerChild::Start(const fs::path& parent, std::vector<std::string> flags,
                                std::string address) {
  std::string pattern = parent / "escrow-bench-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) {
    return SystemFailure("make a directory in " + parent.string() + " (see --dir)");
  }
  directory_ = pattern;
  flags_ = std::move(flags);
  address_ = std::move(address);
  return StartAgain();
}

absl::Status BrokerChild::StartAgain() {
  const std::string program = fs::read_symlink("/proc/self/exe").replace_filename("escrow-broker");
  if (::access(program.c_str(), X_OK) != 0) return SystemFailure("run " + program);
  std::vector<std::string> args = {program, "--data-dir", directory_ / "data", "--listen",
                                   address_};
  args.insert(args.end(), flags_.begin(), flags_.end());
  std::array<int, 2> output{};
  if (::pipe2(output.data(), O_CLOEXEC) != 0) return SystemFailure("make a pipe");
  pid_ = Spawn(std::move(args), output[1], directory_ / "stderr");
  ::close(output[1]);
  const std::string line = ReadLine(output[0]);
  ::close(output[0]);
  constexpr std::string_view kReady = "ready on ";
  if (!line.starts_with(kReady)) return absl::InternalError("the broker did not start");
  address_ = line.substr(kReady.size());
  return absl::OkStatus();
}

void BrokerChild::Signal(int signal) const {
  if (pid_ > 0) ::kill(pid_, signal);
}

void BrokerChild::Kill() {
  if (pid_ < 0) return;
  Signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  pid_ = -1;
}

void BrokerChild::Crash() {
  Kill();
  for (const fs::path& path : DataFiles()) {
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) continue;
    ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    ::close(file);
  }
}

std::uint64_t BrokerChild::MemoryFigure(const std::string& label) const {
  std::ifstream status(absl::StrCat("/proc/", pid_, "/status"));
  for (std::string word; status >> word && word != label;) {
  }
  std::uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * kKiB;
}

double BrokerChild::CpuSeconds() const {
  timespec used{};
  if (clockid_t clock{}; ::clock_getcpuclockid(pid_, &clock) == 0) ::clock_gettime(clock, &used);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

std::vector<fs::path> BrokerChild::DataFiles() const {
  std::vector<fs::path> files;
  for (const char* part : {"log", "index"}) {
    std::error_code ignored;
    for (const auto& file : fs::directory_iterator(directory_ / "data" / part, ignored)) {
      files.push_back(file.path());
    }
  }
  return files;
}

std::uint64_t BrokerChild::DiskBytes() const {
  std::uint64_t bytes = 0;
  for (const fs::path& path : DataFiles()) {
    // A file may be gone by now.
    if (struct stat file{}; ::stat(path.c_str(), &file) == 0) bytes += file.st_blocks * S_BLKSIZE;
  }
  return bytes;
}

std::string BrokerChild::LastWords() const {
  constexpr std::size_t kLines = 5;
  if (directory_.empty()) return "";
  std::ifstream log(directory_ / "stderr");
  std::deque<std::string> lines;
  for (std::string line; std::getline(log, line);) {
    lines.push_back(line);
    if (lines.size() > kLines) lines.pop_front();
  }
  return lines.empty() ? "" : "\nThe broker's log ends:\n" + absl::StrJoin(lines, "\n");
}

}  // namespace escrow::bench
