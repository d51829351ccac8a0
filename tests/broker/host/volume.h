// A small file system of a test's own, as an operator finds it after mounting one.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace escrow::testing {

// A tmpfs in a mount namespace. It has a lost+found that cannot be read, and its parent cannot be
// written.
class Volume {
 public:
  explicit Volume(std::uint64_t bytes, std::uint64_t files = 100000)
      : holder_({"unshare", "--map-root-user", "--mount", "sh", "-ec",
                 R"sh(mount -t tmpfs none "$0"; mkdir "$0/volume"
                      mount -t tmpfs -o "size=$1,nr_inodes=$2" none "$0/volume"
                      mkdir -m 0 "$0/volume/lost+found"; chmod 555 "$0"
                      echo mounted; exec sleep infinity)sh",
                 parent_.path(), std::to_string(bytes), std::to_string(files)}) {
    if (!holder_.WaitForOutput("mounted")) throw std::runtime_error(holder_.err());
  }

  // For the programs that Enter() runs.
  std::filesystem::path path() const { return parent_.path() / "volume"; }
  // For the test itself.
  std::filesystem::path outer_path() const {
    return "/proc/" + std::to_string(holder_.pid()) + "/root" + path().string();
  }
  std::uint64_t free_bytes() const { return std::filesystem::space(outer_path()).available; }

  // The command, as run where the volume is mounted and without root's privileges.
  std::vector<std::string> Enter(std::vector<std::string> command) const {
    command.insert(command.begin(),
                   {"nsenter", "--target=" + std::to_string(holder_.pid()), "--user", "--mount",
                    "--preserve-credentials", "setpriv", "--bounding-set=-all", "--inh-caps=-all"});
    return command;
  }

  // Has a BrokerProcess take the volume for its data directory.
  std::vector<std::string> Launcher() const {
    return Enter(
        {"sh", "-c", R"sh(shift 2; exec "$0" --data-dir ')sh" + path().string() + "' \"$@\""});
  }

  // Another program takes this much more, or what there is.
  void Take(std::uint64_t bytes) const {
    const std::string block(4096, 'x');
    const Descriptor file(::open(filler().c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600));
    std::uint64_t taken = 0;
    while (taken < bytes && ::write(file.get(), block.data(), block.size()) > 0)
      taken += block.size();
  }
  void TakeAll() const { Take(std::numeric_limits<std::uint64_t>::max()); }
  void GiveBack() const { std::filesystem::remove(filler()); }

 private:
  std::filesystem::path filler() const { return outer_path() / "filler"; }

  TempDir parent_;
  Process holder_;
};

}  // namespace escrow::testing
