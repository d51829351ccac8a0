// The data directory: its lock and its format version.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace escrow::storage {

inline constexpr const char* kClusterFileName = "CLUSTER";

// Work on a data directory that must be finished before a broker may start on it.
enum class OfflineOperation : std::uint8_t { kNone, kBackup, kRepair };

// While this lives, no other process can open the directory. The lock dies with the process.
class DataDirectory {
 public:
  // Creates the directory if need be, and raises an older format. Refuses one that is in use,
  // unwritable or of a newer format. So it does one with an unfinished operation other than
  // `own`. On a full disk, it gives the ballast back.
  static absl::StatusOr<std::unique_ptr<DataDirectory>> Open(
      const std::string& path, OfflineOperation own = OfflineOperation::kNone);
  // Refuses the same, and a directory without a log, but neither locks nor writes anything.
  static absl::StatusOr<std::unique_ptr<const DataDirectory>> Look(
      const std::string& path, OfflineOperation own = OfflineOperation::kNone);

  DataDirectory(const DataDirectory&) = delete;
  DataDirectory& operator=(const DataDirectory&) = delete;
  ~DataDirectory();

  // Between these two the directory is marked as unfinished, durably.
  absl::Status Begin(OfflineOperation operation);
  absl::Status Finish(OfflineOperation operation);
  bool IsUnfinished(OfflineOperation operation) const;
  // Whether it belongs to a node of a cluster, whose log nothing but that node may change.
  bool IsOfCluster() const;

  const std::string& path() const { return path_; }
  std::string log_path() const { return path_ + "/log"; }
  std::string index_path() const { return path_ + "/index"; }

 private:
  explicit DataDirectory(std::string path) : path_(std::move(path)) {}

  absl::Status Lock();
  absl::Status CheckNotLocked() const;
  absl::Status CheckFinished(OfflineOperation own) const;
  // 0 if the directory does not state one. Refuses one that is newer than this build's.
  absl::StatusOr<std::uint32_t> ReadFormat() const;

  std::string path_;
  int lock_ = -1;
};

}  // namespace escrow::storage
