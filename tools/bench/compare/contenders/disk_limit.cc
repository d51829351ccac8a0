// What the disk allows one log that syncs each half and each commit.
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "common/status_macros.h"
#include "tools/bench/compare/contenders/contenders.h"
#include "tools/bench/measure/run.h"
#include "tools/launcher/temp_dir.h"

namespace escrow::bench {
namespace {

class DiskLimit final : public Contender {
 public:
  explicit DiskLimit(const CompareOptions& options) : options_(options) {}

  Label label() const override {
    return {.name = "disk",
            .title = "Limit: write + fdatasync",
            .method =
                "is one thread that writes all the bodies in flight and syncs, then 32 bytes for "
                "each commit and syncs, over and over in a file of 64 MiB that is already written. "
                "It has no network. "
                "Buffered and direct writes each get a short trial.",
            .is_limit = true};
  }

  bool Takes(const Workload& workload) const override {
    return !workload.consume && workload.connections == 1;
  }

  absl::StatusOr<std::string> Start() override {
    dir_.emplace(options_.directory);
    bytes_.reset(static_cast<char*>(std::aligned_alloc(kBlock, kFileBytes)));
    const std::string random = RandomBody(kMiB);
    for (std::size_t at = 0; at < kFileBytes; at += kMiB) random.copy(bytes_.get() + at, kMiB);
    const int file = Open(O_CREAT);
    const absl::Status filled = WriteAndSync(file, kFileBytes);
    ::close(file);
    ESCROW_RETURN_IF_ERROR(filled);
    const int direct = Open(O_DIRECT);
    has_direct_ = direct >= 0;
    ::close(direct);
    return "";
  }

  std::vector<Variant> VariantsFor(const Workload& /*workload*/) const override {
    std::vector<Variant> variants = {{0, "buffered writes"}};
    if (has_direct_) variants.push_back({O_DIRECT, "direct writes"});
    return variants;
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& variant,
                                 std::chrono::milliseconds duration) override {
    const int file = Open(static_cast<int>(variant.setting));
    // Large pages in the cache would make a small write cost as much as a large one.
    ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    const Run run(duration, 1);
    std::uint64_t committed = 0;
    absl::Status status;
    do {
      status.Update(WriteAndSync(file, workload.in_flight * workload.size));
      status.Update(WriteAndSync(file, workload.in_flight * kCommitBytes));
      committed += workload.in_flight;
    } while (status.ok() && run.ShouldGoOn(Clock::now()));
    Report report;
    report.AddRate(committed, Clock::now() - run.started_at());
    ::close(file);
    ESCROW_RETURN_IF_ERROR(status);
    return report;
  }

 private:
  static constexpr std::size_t kFileBytes = 64 * kMiB;
  static constexpr std::size_t kBlock = 4 * kKiB;
  static constexpr std::size_t kCommitBytes = 32;

  int Open(int flags) const {
    return ::open((dir_->path() / "segment").c_str(), O_WRONLY | O_CLOEXEC | flags, 0600);
  }

  // In whole blocks, which direct writes need and which spare buffered ones a read.
  absl::Status WriteAndSync(int file, std::size_t size) {
    size = (size + kBlock - 1) / kBlock * kBlock;
    if (offset_ + size > kFileBytes) offset_ = 0;
    // What a short write means.
    errno = ENOSPC;
    if (::pwrite(file, bytes_.get(), size, static_cast<off_t>(offset_)) !=
            static_cast<ssize_t>(size) ||
        ::fdatasync(file) != 0) {
      return absl::ErrnoToStatus(errno, "cannot write in " + options_.directory);
    }
    offset_ += size;
    return absl::OkStatus();
  }

  const CompareOptions& options_;
  std::optional<launcher::TempDir> dir_;
  std::unique_ptr<char, void (*)(void*)> bytes_{nullptr, std::free};
  std::size_t offset_ = 0;
  bool has_direct_ = false;
};

}  // namespace

std::unique_ptr<Contender> NewDiskLimit(const CompareOptions& options) {
  return std::make_unique<DiskLimit>(options);
}

}  // namespace escrow::bench
