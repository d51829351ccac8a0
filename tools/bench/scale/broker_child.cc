#include "tools/bench/scale/broker_child.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <ctime>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/units.h"

namespace escrow::bench {
namespace {

namespace fs = std::filesystem;

absl::Status SystemFailure(const std::string& what) {
  return absl::InternalError(absl::StrCat("cannot ", what, ": ", std::strerror(errno)));
}

}  // namespace

BrokerChild::~BrokerChild() {
  Kill();
  std::error_code ignored;
  if (!directory_.empty()) fs::remove_all(directory_, ignored);
}

absl::Status BrokerChild::Start(const fs::path& parent, std::vector<std::string> flags,
                                std::string address) {
  ESCROW_ASSIGN_OR_RETURN(directory_, MakeDirectoryIn(parent));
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
  return directory_.empty() ? "" : EndOfLog("The broker", directory_ / "stderr");
}

}  // namespace escrow::bench
