// An escrow-broker on loopback and a temporary directory, and what the system knows about it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/launcher/broker.h"

namespace escrow::bench {

// This program, as it can be started again.
std::filesystem::path OwnProgram();

class LocalBroker : public launcher::Broker {
 public:
  // Starts the escrow-broker that lies beside this program, or throws.
  LocalBroker(const std::filesystem::path& parent, std::vector<std::string> flags);

  // By SIGKILL.
  void Kill() { Wait({}); }
  // Kills it, and drops its files from the page cache.
  void Crash();

  std::uint64_t ResidentBytes() const { return MemoryFigure("VmRSS:"); }
  // Since it was last started.
  std::uint64_t PeakResidentBytes() const { return MemoryFigure("VmHWM:"); }
  double CpuSeconds() const;
  // Of the log and the index.
  std::uint64_t DiskBytes() const;
  // The end of its log, to append to an error.
  std::string LogTail() const;

 private:
  std::uint64_t MemoryFigure(const std::string& label) const;
  std::vector<std::filesystem::path> DataFiles() const;
};

}  // namespace escrow::bench
