#include "storage/data_directory.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "storage/file_system.h"
#include "storage/log/segment.h"

namespace escrow::storage {
namespace {

// Opening the index turns its journal into a table.
constexpr std::uint64_t kRoomToStart = 32 * kMiB;

absl::Status Unusable(const absl::Status& cause) {
  return {cause.code(),
          absl::StrCat(cause.message(), "; choose a data directory that this user can write")};
}

std::string MarkerName(OfflineOperation operation) {
  return operation == OfflineOperation::kBackup ? "UNFINISHED-BACKUP" : "UNFINISHED-REPAIR";
}

absl::Status InUse(const std::string& path, pid_t holder) {
  return absl::FailedPreconditionError(
      absl::StrCat("the data directory ", path, " is locked: it is in use by process ", holder,
                   "; stop that process or choose another directory"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataDirectory>> DataDirectory::Open(const std::string& path,
                                                                   OfflineOperation own) {
  if (path.empty()) return absl::InvalidArgumentError("the data directory needs a name");
  if (const absl::Status made = PosixFileSystem().CreateDirectories(path); !made.ok()) {
    return Unusable(made);
  }
  std::unique_ptr<DataDirectory> directory(new DataDirectory(path));
  ESCROW_RETURN_IF_ERROR(directory->Lock());
  ESCROW_RETURN_IF_ERROR(directory->CheckFinished(own));
  ESCROW_ASSIGN_OR_RETURN(const std::uint32_t format, directory->ReadFormat());
  if (PosixFileSystem().FreeBytes(path).value_or(0) < kRoomToStart) {
    ESCROW_RETURN_IF_ERROR(PosixFileSystem().SetBallast(directory->log_path(), 0));
  }
  // From here on it may get records that an older release would misread.
  if (format < kFormatVersion) {
    ESCROW_RETURN_IF_ERROR(
        ReplaceFile(PosixFileSystem(), path, "FORMAT", absl::StrCat(kFormatVersion, "\n")));
  }
  return directory;
}

absl::StatusOr<std::unique_ptr<const DataDirectory>> DataDirectory::Look(const std::string& path,
                                                                         OfflineOperation own) {
  std::unique_ptr<const DataDirectory> directory(new DataDirectory(path));
  ESCROW_RETURN_IF_ERROR(directory->CheckNotLocked());
  ESCROW_RETURN_IF_ERROR(directory->CheckFinished(own));
  if (const auto names = PosixFileSystem().List(directory->log_path()); !names.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat(names.status().message(), "; is ", path, " an Escrow data directory?"));
  }
  ESCROW_RETURN_IF_ERROR(directory->ReadFormat().status());
  return directory;
}

absl::Status DataDirectory::Begin(OfflineOperation operation) {
  return ReplaceFile(PosixFileSystem(), path_, MarkerName(operation), "");
}

absl::Status DataDirectory::Finish(OfflineOperation operation) {
  ESCROW_RETURN_IF_ERROR(PosixFileSystem().Remove(path_ + "/" + MarkerName(operation)));
  return PosixFileSystem().SyncDirectory(path_);
}

bool DataDirectory::IsUnfinished(OfflineOperation operation) const {
  return ::access((path_ + "/" + MarkerName(operation)).c_str(), F_OK) == 0;
}

bool DataDirectory::IsOfCluster() const {
  return ::access((path_ + "/" + kClusterFileName).c_str(), F_OK) == 0;
}

absl::Status DataDirectory::CheckFinished(OfflineOperation own) const {
  if (own == OfflineOperation::kRepair && IsOfCluster()) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_,
        " belongs to a node of a cluster; empty it, and the node copies the log from the leader. "
        "If it is the last copy, delete its file CLUSTER first"));
  }
  if (own != OfflineOperation::kBackup && IsUnfinished(OfflineOperation::kBackup)) {
    return absl::FailedPreconditionError(
        absl::StrCat(path_, " holds a backup that did not finish; delete it and take another"));
  }
  if (own != OfflineOperation::kRepair && IsUnfinished(OfflineOperation::kRepair)) {
    return absl::FailedPreconditionError(
        absl::StrCat("a repair of ", path_, " did not finish; run `escrowctl log repair` again"));
  }
  return absl::OkStatus();
}

DataDirectory::~DataDirectory() {
  if (lock_ >= 0) ::close(lock_);
}

absl::Status DataDirectory::Lock() {
  const std::string path = path_ + "/LOCK";
  lock_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0640);
  if (lock_ < 0) return Unusable(absl::ErrnoToStatus(errno, "cannot write " + path));
  struct flock whole_file{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (::fcntl(lock_, F_SETLK, &whole_file) == 0) return absl::OkStatus();
  if (errno != EAGAIN && errno != EACCES) return absl::ErrnoToStatus(errno, "cannot lock " + path);
  ::fcntl(lock_, F_GETLK, &whole_file);
  return InUse(path_, whole_file.l_pid);
}

absl::Status DataDirectory::CheckNotLocked() const {
  const int lock = ::open((path_ + "/LOCK").c_str(), O_RDONLY | O_CLOEXEC);
  if (lock < 0) return absl::OkStatus();
  struct flock whole_file{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  const bool held = ::fcntl(lock, F_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
  ::close(lock);
  return held ? InUse(path_, whole_file.l_pid) : absl::OkStatus();
}

absl::StatusOr<std::uint32_t> DataDirectory::ReadFormat() const {
  const std::string path = path_ + "/FORMAT";
  const auto file = PosixFileSystem().Open(path, OpenMode::kRead);
  if (absl::IsNotFound(file.status())) return 0;
  ESCROW_RETURN_IF_ERROR(file.status());
  ESCROW_ASSIGN_OR_RETURN(const std::string text, (*file)->Read(0, 64));
  std::uint32_t version = 0;
  if (!absl::SimpleAtoi(text, &version) || version == 0) {
    return absl::FailedPreconditionError(absl::StrCat(path, " does not hold a format version; is ",
                                                      path_, " an Escrow data directory?"));
  }
  if (version > kFormatVersion) return NewerFormatError(path_, version);
  return version;
}

}  // namespace escrow::storage
