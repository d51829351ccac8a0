#include "storage/data_directory.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "storage/file_system.h"
#include "storage/segment.h"

namespace escrow::storage {
namespace {

absl::Status Unusable(const absl::Status& cause) {
  return {cause.code(),
          absl::StrCat(cause.message(), "; choose a data directory that this user can write")};
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataDirectory>> DataDirectory::Open(const std::string& path) {
  if (path.empty()) return absl::InvalidArgumentError("the data directory needs a name");
  if (const absl::Status made = PosixFileSystem().CreateDirectories(path); !made.ok()) {
    return Unusable(made);
  }
  std::unique_ptr<DataDirectory> directory(new DataDirectory(path));
  ESCROW_RETURN_IF_ERROR(directory->Lock());
  ESCROW_RETURN_IF_ERROR(directory->CheckFormat());
  return directory;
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
  return absl::FailedPreconditionError(
      absl::StrCat("the data directory ", path_, " is locked: it is in use by process ",
                   whole_file.l_pid, "; stop that process or choose another directory"));
}

absl::Status DataDirectory::CheckFormat() const {
  const std::string path = path_ + "/FORMAT";
  const auto file = PosixFileSystem().Open(path, OpenMode::kRead);
  if (absl::IsNotFound(file.status())) {
    return ReplaceFile(PosixFileSystem(), path_, "FORMAT", absl::StrCat(kFormatVersion, "\n"));
  }
  ESCROW_RETURN_IF_ERROR(file.status());
  ESCROW_ASSIGN_OR_RETURN(const std::string text, (*file)->Read(0, 64));
  std::uint32_t version = 0;
  if (!absl::SimpleAtoi(text, &version) || version == 0) {
    return absl::FailedPreconditionError(absl::StrCat(path, " does not hold a format version; is ",
                                                      path_, " an Escrow data directory?"));
  }
  return version > kFormatVersion ? NewerFormatError(path_, version) : absl::OkStatus();
}

}  // namespace escrow::storage
