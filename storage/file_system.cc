#include "storage/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace escrow::storage {
namespace {

absl::Status Failed(int error, absl::string_view action, const std::string& path) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path));
}

class PosixFile : public File {
 public:
  PosixFile(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;
  ~PosixFile() override { ::close(descriptor_); }

  absl::StatusOr<std::string> Read(std::uint64_t offset, std::size_t size) override {
    std::string data(size, '\0');
    std::size_t done = 0;
    while (done < size) {
      const ssize_t got =
          ::pread(descriptor_, &data[done], size - done, static_cast<off_t>(offset + done));
      if (got == 0) break;
      if (got < 0 && errno != EINTR) return Failed(errno, "read", path_);
      done += std::max<ssize_t>(got, 0);
    }
    data.resize(done);
    return data;
  }

  absl::Status Write(std::uint64_t offset, absl::string_view data) override {
    for (std::size_t done = 0; done < data.size();) {
      const ssize_t put =
          ::pwrite(descriptor_, &data[done], data.size() - done, static_cast<off_t>(offset + done));
      if (put < 0 && errno != EINTR) return Failed(errno, "write", path_);
      done += std::max<ssize_t>(put, 0);
    }
    return absl::OkStatus();
  }

  absl::Status Truncate(std::uint64_t size) override {
    return Check(::ftruncate(descriptor_, static_cast<off_t>(size)), "truncate");
  }

  absl::Status Sync() override { return Check(::fdatasync(descriptor_), "sync"); }

  absl::Status SyncWithMetadata() { return Check(::fsync(descriptor_), "sync"); }

  absl::StatusOr<std::uint64_t> Size() override {
    struct stat facts{};
    ESCROW_RETURN_IF_ERROR(Check(::fstat(descriptor_, &facts), "inspect"));
    return facts.st_size;
  }

 protected:
  int descriptor() const { return descriptor_; }
  const std::string& path() const { return path_; }

 private:
  absl::Status Check(int result, absl::string_view action) const {
    return result == 0 ? absl::OkStatus() : Failed(errno, action, path_);
  }

  int descriptor_;
  std::string path_;
};

// Opened with O_DIRECT, which takes only whole blocks.
class UncachedFile final : public PosixFile {
 public:
  using PosixFile::PosixFile;

  absl::StatusOr<std::string> Read(std::uint64_t offset, std::size_t size) override {
    constexpr std::size_t kBlock = 4 << 10;
    const std::size_t before = offset % kBlock;
    const std::size_t span = (before + size + kBlock - 1) / kBlock * kBlock;
    std::string data(span + kBlock, '\0');
    void* aligned = data.data();
    std::size_t space = data.size();
    std::align(kBlock, span, aligned, space);
    const std::size_t start = data.size() - space;
    std::size_t done = 0;
    while (done < span && done % kBlock == 0) {
      const ssize_t got = ::pread(descriptor(), &data[start + done], span - done,
                                  static_cast<off_t>(offset - before + done));
      if (got == 0) break;
      if (got < 0 && errno == EINVAL) return ReadCached(offset, size);
      if (got < 0 && errno != EINTR) return Failed(errno, "read", path());
      done += std::max<ssize_t>(got, 0);
    }
    data.erase(0, start + before);
    data.resize(std::min(size, done - std::min(done, before)));
    return data;
  }

 private:
  // For a device with larger blocks.
  absl::StatusOr<std::string> ReadCached(std::uint64_t offset, std::size_t size) {
    ::fcntl(descriptor(), F_SETFL, 0);
    return PosixFile::Read(offset, size);
  }
};

class Posix final : public FileSystem {
 public:
  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) override {
    if (mode == OpenMode::kReadUncached) {
      const int direct = ::open(path.c_str(), O_CLOEXEC | O_RDONLY | O_DIRECT);
      if (direct >= 0) return std::make_shared<UncachedFile>(direct, path);
      mode = OpenMode::kRead;
    }
    int flags = O_CLOEXEC | (mode == OpenMode::kRead ? O_RDONLY : O_RDWR);
    if (mode == OpenMode::kCreateEmpty) flags |= O_CREAT | O_TRUNC;
    const int descriptor = ::open(path.c_str(), flags, 0640);
    if (descriptor < 0) return Failed(errno, "open", path);
    return std::make_shared<PosixFile>(descriptor, path);
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override {
    std::error_code error;
    std::vector<std::string> names;
    for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return Failed(error.value(), "list", directory);
    std::erase(names, "lost+found");
    std::ranges::sort(names);
    return names;
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    return ::rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus()
                                                   : Failed(errno, "rename", from);
  }

  absl::Status Remove(const std::string& path) override {
    return ::unlink(path.c_str()) == 0 ? absl::OkStatus() : Failed(errno, "remove", path);
  }

  absl::Status CreateDirectories(const std::string& path) override {
    std::filesystem::path reached = path.starts_with('/') ? "/" : ".";
    for (const auto& name : std::filesystem::path(path).relative_path()) {
      const std::string parent = reached;
      reached /= name;
      if (::mkdir(reached.c_str(), 0750) == 0) {
        ESCROW_RETURN_IF_ERROR(SyncDirectory(parent));
      } else if (errno != EEXIST) {
        return Failed(errno, "create", path);
      }
    }
    return absl::OkStatus();
  }

  absl::Status SyncDirectory(const std::string& path) override {
    const int descriptor = ::open(path.c_str(), O_CLOEXEC | O_RDONLY | O_DIRECTORY);
    if (descriptor < 0) return Failed(errno, "open", path);
    return PosixFile(descriptor, path).SyncWithMetadata();
  }

  absl::StatusOr<std::uint64_t> FreeBytes(const std::string& directory) override {
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(directory, error);
    if (error) return Failed(error.value(), "measure the free space of", directory);
    return space.available;
  }

  absl::Status SetBallast(const std::string& directory, std::uint64_t bytes) override {
    const std::string path = directory + ".ballast";
    if (bytes == 0) {
      const absl::Status removed = Remove(path);
      return absl::IsNotFound(removed) ? absl::OkStatus() : removed;
    }
    const int descriptor = ::open(path.c_str(), O_CLOEXEC | O_RDWR | O_CREAT, 0640);
    if (descriptor < 0) return Failed(errno, "open", path);
    const int error = ::posix_fallocate(descriptor, 0, static_cast<off_t>(bytes));
    ::close(descriptor);
    if (error == 0) return absl::OkStatus();
    ::unlink(path.c_str());
    return Failed(error, "allocate", path);
  }
};

}  // namespace

FileSystem& PosixFileSystem() {
  static Posix files;
  return files;
}

absl::Status ReplaceFile(FileSystem& files, const std::string& directory, const std::string& name,
                         absl::string_view content) {
  const std::string path = absl::StrCat(directory, "/", name);
  const std::string draft = absl::StrCat(path, ".tmp");
  ESCROW_ASSIGN_OR_RETURN(const auto file, files.Open(draft, OpenMode::kCreateEmpty));
  ESCROW_RETURN_IF_ERROR(file->Write(0, content));
  ESCROW_RETURN_IF_ERROR(file->Sync());
  ESCROW_RETURN_IF_ERROR(files.Rename(draft, path));
  return files.SyncDirectory(directory);
}

}  // namespace escrow::storage
