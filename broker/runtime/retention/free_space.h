// The free space of the log's disk, and the base of the reserve that is kept on it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "broker/core/base/time.h"
#include "broker/runtime/options.h"
#include "storage/file_system.h"

namespace escrow::runtime {

// A part of the reserve is held as ballast, which counts as free and is given back when the rest
// is gone. So there is room to drain on a disk that another program has filled.
class FreeSpace {
 public:
  FreeSpace(storage::FileSystem& files, const Options& options)
      : files_(&files),
        directory_(options.log.directory),
        chosen_reserve_(options.retention.disk_reserve) {}

  // `unwritten` are those of the log's bytes that have yet to reach the disk. On false, the last
  // measurement stands.
  bool Measure(std::uint64_t log_bytes, std::uint64_t unwritten, core::Deadline now);

  // As measured, with the ballast.
  std::uint64_t bytes() const { return without_ballast_ + ballast_.value_or(0); }
  std::uint64_t without_ballast() const { return without_ballast_; }
  std::uint64_t base_reserve() const { return base_; }
  // What the base is for a disk on which the log could grow to this size.
  std::uint64_t BaseFor(std::uint64_t disk) const;
  // A larger reserve needs no more ballast, and no wider margins at its end.
  std::uint64_t PartOfBase(std::uint64_t parts) const;
  // The last of the base, for what frees space.
  std::uint64_t last_bytes() const { return PartOfBase(16); }
  // With less than this free, nothing is written.
  std::uint64_t least_bytes() const { return PartOfBase(64); }

 private:
  bool AskFileSystem();

  storage::FileSystem* files_;
  std::string directory_;
  std::uint64_t chosen_reserve_;

  std::uint64_t without_ballast_ = 0;
  // Unknown at first, since an earlier run may have left one.
  std::optional<std::uint64_t> ballast_;
  core::Deadline next_ballast_;
  std::uint64_t base_ = 0;
};

}  // namespace escrow::runtime
