// An escrow-broker on loopback and a temporary directory, and what the system knows about it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/bench/child.h"

namespace escrow::bench {

class BrokerChild {
 public:
  BrokerChild() = default;
  BrokerChild(const BrokerChild&) = delete;
  BrokerChild& operator=(const BrokerChild&) = delete;
  // Kills the broker and removes its directory.
  ~BrokerChild();

  // Runs the escrow-broker that lies beside this program, in a new directory under `parent`.
  // Returns once it serves. The broker dies with the calling thread.
  absl::Status Start(const std::filesystem::path& parent, std::vector<std::string> flags,
                     std::string address = "127.0.0.1:0");
  // By SIGKILL.
  void Kill();
  // Ends it by SIGKILL, and drops its files from the page cache.
  void Crash();
  // On the same directory and port.
  absl::Status StartAgain();
  void Signal(int signal) const;

  const std::string& address() const { return address_; }
  const std::filesystem::path& directory() const { return directory_; }
  std::uint64_t ResidentBytes() const { return MemoryFigure("VmRSS:"); }
  // Since it was last started.
  std::uint64_t PeakResidentBytes() const { return MemoryFigure("VmHWM:"); }
  double CpuSeconds() const;
  // Of the log and the index.
  std::uint64_t DiskBytes() const;
  // The end of its log, to append to an error.
  std::string LastWords() const;

 private:
  std::uint64_t MemoryFigure(const std::string& label) const;
  std::vector<std::filesystem::path> DataFiles() const;

  std::filesystem::path directory_;
  std::vector<std::string> flags_;
  std::string address_;
  pid_t pid_ = -1;
};

}  // namespace escrow::bench
