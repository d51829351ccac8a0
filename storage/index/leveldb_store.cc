#include <glog/logging.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <shared_mutex>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "storage/coding.h"
#include "storage/file_system.h"
#include "storage/index/key_value_store.h"

namespace escrow::storage {
namespace {

leveldb::Slice ToSlice(absl::string_view bytes) { return {bytes.data(), bytes.size()}; }
absl::string_view ToView(const leveldb::Slice& bytes) { return {bytes.data(), bytes.size()}; }

leveldb::ReadOptions Verified() {
  leveldb::ReadOptions options;
  options.verify_checksums = true;
  return options;
}

// LevelDB takes a manifest or log that is cut short for a crash, and so can forget some writes
// while it keeps later ones. To show that, each write replaces the link of the one before, and the
// first leaves link 0 for good: any other set of links means a gap.
constexpr absl::string_view kFirstUserKey = "\x01";

std::string LinkKey(std::uint64_t link) {
  std::string key(1, '\0');
  AppendSortable(key, link);
  return key;
}

// The last of the disk is left to the log. It is twice what a table of a compaction takes.
constexpr std::uint64_t kLeftToTheLog = 4 * kMiB;
// For the table that the journal is turned into.
constexpr std::uint64_t kRoomToReopen = 8 * kMiB;
// A compaction keeps its input until its output is whole: levels 0 and 1, or a dozen tables.
constexpr std::uint64_t kLargestCompaction = 32 * kMiB;

leveldb::Status CheckRoom(const std::string& directory, std::uint64_t bytes) {
  const absl::StatusOr<std::uint64_t> free = PosixFileSystem().FreeBytes(directory);
  if (!free.ok() || *free >= kLeftToTheLog + bytes) return leveldb::Status::OK();
  return leveldb::Status::IOError(std::generic_category().message(ENOSPC));
}

bool IsOutOfRoom(const leveldb::Status& status) {
  return status.IsIOError() && std::ranges::any_of(std::array{ENOSPC, EDQUOT}, [&](int error) {
           return absl::EndsWith(status.ToString(), std::generic_category().message(error));
         });
}

// Fails a compaction before it fills the disk.
class SparingEnv final : public leveldb::EnvWrapper {
 public:
  SparingEnv() : EnvWrapper(Default()) {}

  leveldb::Status NewWritableFile(const std::string& path, leveldb::WritableFile** file) override {
    *file = nullptr;
    const leveldb::Status room =
        spares_ ? CheckRoom(std::filesystem::path(path).parent_path(), 0) : leveldb::Status::OK();
    return room.ok() ? target()->NewWritableFile(path, file) : room;
  }

  void Spare(bool spares) { spares_ = spares; }

 private:
  std::atomic<bool> spares_ = false;
};

class LevelDbStore final : public KeyValueStore {
 public:
  explicit LevelDbStore(std::string directory) : directory_(std::move(directory)) {}

  absl::Status Open(bool create) {
    leveldb::Options options;
    options.create_if_missing = create;
    // By default LevelDB skips damaged records.
    options.paranoid_checks = true;
    options.filter_policy = bloom_filter_.get();
    options.max_open_files = 256;
    options.env = &env_;
    // Nothing can be read until it is open, which is worth any space that there is.
    env_.Spare(false);
    leveldb::DB* database = nullptr;
    const leveldb::Status opened = leveldb::DB::Open(options, directory_, &database);
    database_.reset(database);
    ESCROW_RETURN_IF_ERROR(Convert(opened));
    env_.Spare(true);
    has_failed_ = false;
    Measure();
    return FindLink();
  }

  absl::Status Write(const std::vector<Change>& changes) override {
    ESCROW_RETURN_IF_ERROR(ReopenIfFailed());
    leveldb::WriteBatch batch;
    for (const auto& [key, value] : changes) value ? batch.Put(key, *value) : batch.Delete(key);
    link_ == 0 ? batch.Put(LinkKey(0), "") : batch.Delete(LinkKey(link_));
    batch.Put(LinkKey(link_ + 1), "");
    // Once for the journal, and once for its table.
    ESCROW_RETURN_IF_ERROR(Convert(CheckRoom(directory_, 2 * batch.ApproximateSize())));
    ESCROW_RETURN_IF_ERROR(Apply(batch));
    ++link_;
    return absl::OkStatus();
  }

  absl::Status Compact() override {
    ESCROW_RETURN_IF_ERROR(ReopenIfFailed());
    database_->CompactRange(nullptr, nullptr);
    // Only a write tells whether that has failed.
    return Write({});
  }

  std::uint64_t RoomToWrite(std::uint64_t bytes) const override {
    return (2 * bytes) + compaction_bytes_;
  }

  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) override {
    const std::shared_lock lock(reopening_);
    if (awaits_room_) return std::nullopt;
    ESCROW_RETURN_IF_ERROR(CheckOpen());
    std::string value;
    const leveldb::Status got = database_->Get(Verified(), ToSlice(key), &value);
    if (got.IsNotFound()) return std::nullopt;
    ESCROW_RETURN_IF_ERROR(Convert(got));
    return value;
  }

  absl::Status Scan(absl::string_view first, Visitor visit) override {
    const std::shared_lock lock(reopening_);
    if (awaits_room_) return absl::OkStatus();
    ESCROW_RETURN_IF_ERROR(CheckOpen());
    return ScanRows(std::max(first, kFirstUserKey), visit);
  }

  absl::Status Clear() override {
    database_.reset();
    // Only the content goes, since the directory may be a link or a mount point.
    const auto names = PosixFileSystem().List(directory_).value_or(std::vector<std::string>());
    for (const std::string& name : names) {
      ESCROW_RETURN_IF_ERROR(PosixFileSystem().Remove(absl::StrCat(directory_, "/", name)));
    }
    // The log may be cut next, and a power cut must not bring back an index of what it was.
    if (!names.empty()) ESCROW_RETURN_IF_ERROR(PosixFileSystem().SyncDirectory(directory_));
    absl::Status created = Open(/*create=*/true);
    awaits_room_ = absl::IsResourceExhausted(created);
    return awaits_room_ ? absl::OkStatus() : created;
  }

 private:
  absl::Status Apply(leveldb::WriteBatch& batch) {
    leveldb::WriteOptions synced;
    synced.sync = true;
    const leveldb::Status written = database_->Write(synced, &batch);
    has_failed_ = !written.ok();
    Measure();
    return Convert(written);
  }

  // After a failed write or compaction, LevelDB takes no more writes until it is opened again.
  absl::Status ReopenIfFailed() {
    if (!has_failed_ && !awaits_room_) return absl::OkStatus();
    ESCROW_RETURN_IF_ERROR(Convert(CheckRoom(directory_, kRoomToReopen)));
    const std::lock_guard lock(reopening_);
    if (awaits_room_) {
      ESCROW_RETURN_IF_ERROR(Clear());
      return awaits_room_ ? absl::ResourceExhaustedError("the disk has no room for the index")
                          : absl::OkStatus();
    }
    database_.reset();
    absl::Status opened = Open(/*create=*/false);
    if (opened.ok()) return opened;
    database_.reset();
    return absl::DataLossError(opened.message());
  }

  absl::Status CheckOpen() const {
    return database_ ? absl::OkStatus() : Convert(leveldb::Status::Corruption("it does not open"));
  }

  void Measure() {
    std::uint64_t bytes = 0;
    std::error_code error;
    for (std::filesystem::directory_iterator file(directory_, error), end;
         !error && file != end && bytes < kLargestCompaction; file.increment(error)) {
      std::error_code gone;
      if (const std::uint64_t size = file->file_size(gone); !gone) bytes += size;
    }
    compaction_bytes_ = std::min(bytes, kLargestCompaction);
  }

  absl::Status ScanRows(absl::string_view first, Visitor visit) {
    const std::unique_ptr<leveldb::Iterator> row(database_->NewIterator(Verified()));
    // An iterator steps over a damaged block, and only its status tells.
    row->Seek(ToSlice(first));
    while (row->Valid() && row->status().ok() && visit(ToView(row->key()), ToView(row->value()))) {
      row->Next();
    }
    return Convert(row->status());
  }

  absl::Status FindLink() {
    std::vector<std::uint64_t> links;
    bool empty = true;
    ESCROW_RETURN_IF_ERROR(ScanRows("", [&](absl::string_view key, absl::string_view /*value*/) {
      empty = false;
      if (key >= kFirstUserKey) return false;
      links.push_back(LoadSortable(key.data() + 1));
      return true;
    }));
    if (!empty && (links.size() != 2 || links.front() != 0)) {
      return Convert(leveldb::Status::Corruption("some of its writes are missing"));
    }
    link_ = empty ? 0 : links.back();
    return absl::OkStatus();
  }

  absl::Status Convert(const leveldb::Status& status) const {
    if (status.ok()) return absl::OkStatus();
    const std::string text = absl::StrCat("the index in ", directory_, ": ", status.ToString());
    if (IsOutOfRoom(status)) return absl::ResourceExhaustedError(text);
    return status.IsCorruption() || status.IsNotFound() ? absl::DataLossError(text)
                                                        : absl::UnavailableError(text);
  }

  const std::string directory_;
  const std::unique_ptr<const leveldb::FilterPolicy> bloom_filter_{
      leveldb::NewBloomFilterPolicy(10)};
  SparingEnv env_;
  // Keeps readers out while the writer replaces `database_`.
  std::shared_mutex reopening_;
  std::unique_ptr<leveldb::DB> database_;
  bool has_failed_ = false;
  // The disk had no room to create the database, so the store is empty until a write finds some.
  bool awaits_room_ = false;
  std::atomic<std::uint64_t> compaction_bytes_ = 0;
  // That of the last write.
  std::uint64_t link_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<KeyValueStore>> OpenLevelDb(const std::string& directory) {
  std::error_code error;
  const bool existed = std::filesystem::exists(directory, error);
  auto store = std::make_unique<LevelDbStore>(directory);
  // Asked to create over remains, LevelDB would keep the newest writes and forget the rest.
  if (const absl::Status opened = store->Open(/*create=*/false); !opened.ok()) {
    LOG_IF(WARNING, existed) << "Discarding " << opened.message();
    ESCROW_RETURN_IF_ERROR(store->Clear());
  }
  return store;
}

absl::StatusOr<std::optional<std::string>> PeekIntoLevelDb(const std::string& directory,
                                                           absl::string_view key) {
  std::error_code error;
  if (!std::filesystem::exists(directory, error)) return std::nullopt;
  std::string copy = std::filesystem::temp_directory_path(error) / "escrow-index-XXXXXX";
  if (error || ::mkdtemp(copy.data()) == nullptr) {
    return absl::ErrnoToStatus(error ? error.value() : errno,
                               "cannot create a directory in TMPDIR");
  }
  const absl::Cleanup remove_copy = [&] { std::filesystem::remove_all(copy, error); };
  if (std::filesystem::copy(directory, copy, error); error) {
    return absl::ErrnoToStatus(error.value(),
                               absl::StrCat("cannot copy ", directory, " to ", copy));
  }
  LevelDbStore store(copy);
  ESCROW_RETURN_IF_ERROR(store.Open(/*create=*/false));
  return store.Get(key);
}

}  // namespace escrow::storage
