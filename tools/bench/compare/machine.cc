#include "tools/bench/compare/machine.h"

#include <mntent.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/units.h"

namespace escrow::bench {
namespace {

std::string CpuFact(const std::string& name) {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    if (!line.starts_with(name)) continue;
    return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  }
  return "";
}

int UsableCores() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return CPU_COUNT(&cores);
}

}  // namespace

std::string DescribeMachine(const std::filesystem::path& directory) {
  const std::string model = CpuFact("model name");
  utsname system{};
  ::uname(&system);
  const std::vector<std::string> release = absl::StrSplit(&system.release[0], '.');
  const auto memory = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  return absl::StrFormat("%d cores of %s%s, %.0f GiB of memory, %s and Linux %s.%s", UsableCores(),
                         model.empty() ? &system.machine[0] : model,
                         absl::StrContains(CpuFact("flags"), "hypervisor") ? " (virtual)" : "",
                         memory / kGiB, FileSystemOf(directory), release.at(0), release.at(1));
}

std::string FileSystemOf(const std::filesystem::path& directory) {
  std::error_code ignored;
  const std::string path = std::filesystem::canonical(directory, ignored) / "";
  std::string type = "an unknown file system";
  FILE* mounts = ::setmntent("/proc/self/mounts", "re");
  if (mounts == nullptr) return type;
  std::size_t longest = 0;
  while (const mntent* mount = ::getmntent(mounts)) {
    const std::string point = std::filesystem::path(mount->mnt_dir) / "";
    if (!path.starts_with(point) || point.size() < longest) continue;
    longest = point.size();
    type = mount->mnt_type;
  }
  ::endmntent(mounts);
  return type;
}

}  // namespace escrow::bench
