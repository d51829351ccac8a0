#include "tools/bench/broker/local_broker.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace escrow::bench {

namespace fs = std::filesystem;

fs::path OwnProgram() {
  // From the tarball, the kernel has run the dynamic loader, and only this name is the program's.
  const fs::path name = program_invocation_name;
  return fs::canonical(name.is_absolute() ? name : fs::path("/proc/self/exe"));
}

LocalBroker::LocalBroker(const fs::path& parent, std::vector<std::string> flags)
    : launcher::Broker({OwnProgram().replace_filename("escrow-broker")}, parent) {
  // The largest scenarios leave much to recover at a restart.
  Start(std::move(flags), std::chrono::minutes(30));
}

void LocalBroker::Crash() {
  Kill();
  for (const fs::path& path : DataFiles()) {
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) continue;
    ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    ::close(file);
  }
}

std::uint64_t LocalBroker::MemoryFigure(const std::string& label) const {
  std::ifstream status(absl::StrCat("/proc/", pid(), "/status"));
  for (std::string word; status >> word && word != label;) {
  }
  std::uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * kKiB;
}

double LocalBroker::CpuSeconds() const {
  timespec used{};
  if (clockid_t clock{}; ::clock_getcpuclockid(pid(), &clock) == 0) ::clock_gettime(clock, &used);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

std::vector<fs::path> LocalBroker::DataFiles() const {
  std::vector<fs::path> files;
  for (const char* part : {"log", "index"}) {
    std::error_code ignored;
    for (const auto& file : fs::directory_iterator(data_dir() / part, ignored)) {
      files.push_back(file.path());
    }
  }
  return files;
}

std::uint64_t LocalBroker::DiskBytes() const {
  std::uint64_t bytes = 0;
  for (const fs::path& path : DataFiles()) {
    // A file may be gone by now.
    if (struct stat file{}; ::stat(path.c_str(), &file) == 0) bytes += file.st_blocks * S_BLKSIZE;
  }
  return bytes;
}

std::string LocalBroker::LogTail() const {
  return "\nThe broker's log ends:\n" + launcher::Tail(log());
}

}  // namespace escrow::bench
