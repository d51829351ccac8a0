#include "tools/bench/compare/contenders/segment_tracker.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace escrow::bench {

std::map<std::string, bool> SegmentTracker::Scan() {
  std::map<std::string, bool> segments;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory_, ignored)) {
    struct statx file{};
    if (entry.path().extension() != ".log" ||
        ::statx(AT_FDCWD, entry.path().c_str(), 0, STATX_INO | STATX_BTIME, &file) != 0) {
      continue;
    }
    const std::string name = entry.path().filename();
    const Identity identity{file.stx_ino, file.stx_btime.tv_sec, file.stx_btime.tv_nsec};
    segments[name] = first_names_.try_emplace(identity, name).first->second != name;
  }
  return segments;
}

}  // namespace escrow::bench
