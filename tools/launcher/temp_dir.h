#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace escrow::launcher {

// A new, empty directory that is removed with all it holds.
class TempDir {
 public:
  // In `parent`, or if that is empty, in $TMPDIR or /tmp. Its path is absolute.
  explicit TempDir(const std::filesystem::path& parent);
  TempDir() : TempDir(std::filesystem::path()) {}
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Both throw if they cannot.
std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, std::string_view content);

}  // namespace escrow::launcher
