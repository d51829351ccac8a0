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
  absl::Status Join(const peers::Roster& roster);
  absl::Status Promise(std::uint64_t epoch);
  absl::Status SetIntact(bool intact);
  // The log is about to be written under this roster. A failure does not touch is_saved(), since
  // the node has to go on with what frees space.
  absl::Status WriteUnder(const peers::Digest& roster);
  // The log is about to be opened without its end, and so is no longer intact.
  absl::Status NoteLostEnd();

  const peers::Identity& kept() const { return kept_; }
  const peers::Lineage& lineage() const { return kept_.roster().lineage(); }
  // 0 if the directory has been of none.
  std::uint64_t cluster_id() const { return kept_.cluster_id(); }
  std::uint64_t promised() const { return kept_.promised(); }
  // The log has been seen to hold all that was committed, and has not been emptied since. Unlike
  // trust, this outlasts a restart, and so an older copy of the disk has it too.
  bool is_intact() const { return kept_.intact(); }
  // It has not caught up with a leader since NoteLostEnd().
  bool has_lost_end() const { return has_lost_end_file_ && !is_intact(); }
  bool is_saved() const { return is_saved_; }

 private:
  Identity(storage::FileSystem& files, std::string directory)
      : files_(&files), directory_(std::move(directory)) {}

  absl::Status Save();
  absl::Status SaveRoster();

  storage::FileSystem* files_;
  std::string directory_;
  peers::Identity kept_;
  bool has_lost_end_file_ = false;
  bool is_saved_ = true;
  bool is_roster_saved_ = true;
};

}  // namespace escrow::cluster
