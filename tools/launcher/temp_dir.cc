#include "tools/launcher/temp_dir.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

namespace escrow::launcher {

TempDir::TempDir(const std::filesystem::path& parent) {
  std::string pattern =
      absolute(parent.empty() ? std::filesystem::temp_directory_path() : parent) / "escrow-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot create " + pattern);
  }
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ReadFile(const std::filesystem::path& path) {
  std::string content(std::filesystem::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(content.data(), std::ssize(content))) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + path.string());
  }
  return content;
}

void WriteFile(const std::filesystem::path& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << content).flush()) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  }
}

}  // namespace escrow::launcher
