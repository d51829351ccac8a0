// The seam between storage and the disk, so that tests can cut the power.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace escrow::storage {

// Reads may run beside each other and beside a write to other bytes.
class File {
 public:
  virtual ~File() = default;

  // Gives fewer bytes than asked for only at the end of the file.
  virtual absl::StatusOr<std::string> Read(std::uint64_t offset, std::size_t size) = 0;
  // Writes and truncations survive a power cut only once a later Sync() has succeeded.
  virtual absl::Status Write(std::uint64_t offset, absl::string_view data) = 0;
  virtual absl::Status Truncate(std::uint64_t size) = 0;
  virtual absl::Status Sync() = 0;
  virtual absl::StatusOr<std::uint64_t> Size() = 0;
};

enum class OpenMode : std::uint8_t {
  kRead,
  // Reads the disk itself and leaves the page cache as it is, if the file system can do that.
  kReadUncached,
  kWrite,
  kCreateEmpty,
};

// Whether a read has found bad bytes, or the disk has failed to give them.
inline bool IsDamage(const absl::Status& status) {
  // EIO, EBADMSG and EUCLEAN have no code of their own.
  return absl::IsDataLoss(status) || absl::IsUnknown(status);
}

// A new, renamed or removed name survives a power cut only once its directory has been synced.
// Every error names its path.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) = 0;
  // The names in a directory, sorted, without the lost+found of a volume that is mounted there.
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& directory) = 0;
  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  virtual absl::Status Remove(const std::string& path) = 0;
  // Makes the directory and its missing parents, durably.
  virtual absl::Status CreateDirectories(const std::string& path) = 0;
  virtual absl::Status SyncDirectory(const std::string& path) = 0;
  virtual absl::StatusOr<std::uint64_t> FreeBytes(const std::string& directory) = 0;
  // Takes this much of the disk with a file beside the directory, so that no other program can.
  // 0 gives it back.
  virtual absl::Status SetBallast(const std::string& directory, std::uint64_t bytes) = 0;
};

// The machine's own file system.
FileSystem& PosixFileSystem();

// Gives `directory/name` this content durably, in one step.
absl::Status ReplaceFile(FileSystem& files, const std::string& directory, const std::string& name,
                         absl::string_view content);

}  // namespace escrow::storage
