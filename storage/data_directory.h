// The data directory: its lock and its format version.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace escrow::storage {

// While this lives, no other process can open the directory. The lock dies with the process.
class DataDirectory {
 public:
  // Creates the directory if need be. Refuses one that is in use, unwritable or of a newer format.
  static absl::StatusOr<std::unique_ptr<DataDirectory>> Open(const std::string& path);

  DataDirectory(const DataDirectory&) = delete;
  DataDirectory& operator=(const DataDirectory&) = delete;
  ~DataDirectory();

  std::string log_path() const { return path_ + "/log"; }
  std::string index_path() const { return path_ + "/index"; }

 private:
  explicit DataDirectory(std::string path) : path_(std::move(path)) {}

  absl::Status Lock();
  absl::Status CheckFormat() const;

  std::string path_;
  int lock_ = -1;
};

}  // namespace escrow::storage
