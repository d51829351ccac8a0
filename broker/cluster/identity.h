// Which node of which cluster a data directory is, and which leaders it has promised not to follow.
#pragma once

#include "broker/cluster/ports.h"
#include "storage/file_system.h"

namespace escrow::cluster {

class Identity {
 public:
  static absl::StatusOr<Identity> Load(storage::FileSystem& files, const Options& options);

  // Each is durable when it succeeds. What could not be saved holds for this process all the same,
  // and the next call tries again.
  absl::Status Found(std::uint64_t cluster_id, std::uint64_t epoch);
  absl::Status Join(std::uint64_t cluster_id);
  absl::Status Promise(std::uint64_t epoch);
  absl::Status SetIntact(bool intact);

  // 0 if the directory has been of none.
  std::uint64_t cluster_id() const { return kept_.cluster_id(); }
  std::uint64_t promised() const { return kept_.promised(); }
  // The log has been seen to hold all that was committed, and has not been emptied since. Unlike
  // trust, this outlasts a restart, and so an older copy of the disk has it too.
  bool is_intact() const { return kept_.intact(); }
  bool is_saved() const { return is_saved_; }
  bool is_founding() const { return kept_.founding(); }

 private:
  Identity(storage::FileSystem& files, std::string directory)
      : files_(&files), directory_(std::move(directory)) {}

  absl::Status Save();

  storage::FileSystem* files_;
  std::string directory_;
  peers::Identity kept_;
  bool is_saved_ = true;
};

}  // namespace escrow::cluster
