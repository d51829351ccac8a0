// The index's store as a plain map, without LevelDB's threads.
#pragma once

#include <map>
#include <string>

#include "storage/index/key_value_store.h"

namespace escrow::testing {

class ModelStore final : public storage::KeyValueStore {
 public:
  absl::Status Write(const std::vector<Change>& changes) override {
    if (writes_fail) return absl::UnavailableError("the simulated index has failed");
    if (is_full) return absl::ResourceExhaustedError("the simulated index has no room");
    for (const auto& [key, value] : changes)
      value ? void(rows[key] = *value) : void(rows.erase(key));
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) override {
    ++gets;
    const auto row = rows.find(std::string(key));
    return row == rows.end() ? std::nullopt : std::optional(row->second);
  }

  absl::Status Scan(absl::string_view first, Visitor visit) override {
    auto row = rows.lower_bound(std::string(first));
    while (row != rows.end() && visit(row->first, row->second)) ++row;
    return absl::OkStatus();
  }

  absl::Status Clear() override {
    rows.clear();
    return absl::OkStatus();
  }

  absl::Status Compact() override { return Write({}); }
  std::uint64_t RoomToWrite(std::uint64_t /*bytes*/) const override { return 0; }

  std::map<std::string, std::string> rows;
  std::uint64_t gets = 0;
  bool is_full = false;
  bool writes_fail = false;
};

}  // namespace escrow::testing
