#include <filesystem>

#include "gtest/gtest.h"
#include "storage/index/key_value_store.h"
#include "tests/support/temp_dir.h"
#include "tests/support/wait.h"

namespace escrow::storage {
namespace {

std::vector<std::string> KeysOf(KeyValueStore& store) {
  std::vector<std::string> keys;
  const auto note = [&](absl::string_view key, absl::string_view /*value*/) {
    keys.emplace_back(key);
    return true;
  };
  EXPECT_TRUE(store.Scan("", note).ok());
  return keys;
}

std::vector<std::filesystem::path> FilesNamed(const std::filesystem::path& directory,
                                              const std::string& part) {
  std::vector<std::filesystem::path> paths;
  for (const auto& file : std::filesystem::directory_iterator(directory)) {
    if (file.path().filename().string().find(part) != std::string::npos) paths.push_back(file);
  }
  return paths;
}

// LevelDB takes a manifest that is cut short for a crash. It then forgets the newest table, and
// keeps the writes that came after it.
TEST(LevelDbStore, NeverKeepsLaterWritesWithoutEarlierOnes) {
  for (const bool has_older_table : {false, true}) {
    const testing::TempDir directory;
    auto store = OpenLevelDb(directory.path()).value();
    if (has_older_table) {
      ASSERT_TRUE(store->Write({{"a", "old"}}).ok());
      store.reset();
      store = OpenLevelDb(directory.path()).value();
    }
    ASSERT_TRUE(store->Write({{"b", std::string(5 << 20, 'b')}}).ok());
    ASSERT_TRUE(store->Write({{"c", "after the flush"}}).ok());
    ASSERT_TRUE(
        testing::WaitUntil([&] { return FilesNamed(directory.path(), ".log").size() == 1; }));
    store.reset();
    const std::filesystem::path manifest = FilesNamed(directory.path(), "MANIFEST").at(0);
    std::filesystem::resize_file(manifest, std::filesystem::file_size(manifest) - 1);

    EXPECT_EQ(KeysOf(*OpenLevelDb(directory.path()).value()), std::vector<std::string>());
  }
}

TEST(LevelDbStore, KeepsWhatWasWrittenAndShowsNothingElse) {
  const testing::TempDir directory;
  std::vector<std::string> written;
  for (const char* key : {"a", "b", "c"}) {
    const auto store = OpenLevelDb(directory.path()).value();
    EXPECT_EQ(KeysOf(*store), written);
    ASSERT_TRUE(store->Write({{key, "first"}}).ok());
    ASSERT_TRUE(store->Write({{key, "second"}}).ok());
    written.emplace_back(key);
  }
  EXPECT_EQ(PeekIntoLevelDb(directory.path(), "c").value(), "second");
}

}  // namespace
}  // namespace escrow::storage
