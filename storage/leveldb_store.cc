#include <glog/logging.h>
#include <leveldb/db.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "storage/coding.h"
#include "storage/key_value_store.h"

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
    leveldb::DB* database = nullptr;
    const leveldb::Status opened = leveldb::DB::Open(options, directory_, &database);
    database_.reset(database);
    ESCROW_RETURN_IF_ERROR(Convert(opened));
    return FindLink();
  }

  absl::Status Write(const std::vector<Change>& changes) override {
    leveldb::WriteBatch batch;
    for (const auto& [key, value] : changes) value ? batch.Put(key, *value) : batch.Delete(key);
    link_ == 0 ? batch.Put(LinkKey(0), "") : batch.Delete(LinkKey(link_));
    batch.Put(LinkKey(++link_), "");
    leveldb::WriteOptions synced;
    synced.sync = true;
    return Convert(database_->Write(synced, &batch));
  }

  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) override {
    std::string value;
    const leveldb::Status got = database_->Get(Verified(), ToSlice(key), &value);
    if (got.IsNotFound()) return std::nullopt;
    ESCROW_RETURN_IF_ERROR(Convert(got));
    return value;
  }

  absl::Status Scan(absl::string_view first, Visitor visit) override {
    return ScanRows(std::max(first, kFirstUserKey), visit);
  }

  absl::Status Clear() override {
    database_.reset();
    // Only the content goes, since the directory may be a link or a mount point.
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(directory_, error)) {
      if (std::filesystem::remove(entry, error); error) {
        return absl::ErrnoToStatus(error.value(), "cannot remove " + entry.path().string());
      }
    }
    return Open(/*create=*/true);
  }

 private:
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
    return status.IsCorruption() || status.IsNotFound() ? absl::DataLossError(text)
                                                        : absl::UnavailableError(text);
  }

  const std::string directory_;
  const std::unique_ptr<const leveldb::FilterPolicy> bloom_filter_{
      leveldb::NewBloomFilterPolicy(10)};
  std::unique_ptr<leveldb::DB> database_;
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
