// Tells from outside whether a broker writes over old files of its log.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <tuple>

namespace escrow::bench {

class SegmentTracker {
 public:
  explicit SegmentTracker(std::filesystem::path log_directory)
      : directory_(std::move(log_directory)) {}

  // The segments by name, so oldest first, each with whether an earlier scan saw its file under
  // another name.
  std::map<std::string, bool> Scan();

 private:
  // The inode, and its time of birth since a deleted file's number is soon used again.
  using Identity = std::tuple<std::uint64_t, std::int64_t, std::uint32_t>;

  const std::filesystem::path directory_;
  std::map<Identity, std::string> first_names_;
};

}  // namespace escrow::bench
