// The sorted store under the index.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace escrow::storage {

// Reads may run beside a write. Damage is a DataLoss error, never a wrong or missing value.
// Keys must not begin with a zero byte.
class KeyValueStore {
 public:
  struct Change {
    std::string key;
    // Nothing erases the key.
    std::optional<std::string> value;
  };
  // Returns whether to go on.
  using Visitor = absl::FunctionRef<bool(absl::string_view key, absl::string_view value)>;

  virtual ~KeyValueStore() = default;

  // Makes all of the changes durably, or none. After ResourceExhausted, which says that the disk
  // has no room, reads go on and the write may be repeated.
  virtual absl::Status Write(const std::vector<Change>& changes) = 0;
  virtual absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) = 0;
  // Visits the keys from `first` on, in order.
  virtual absl::Status Scan(absl::string_view first, Visitor visit) = 0;
  // Erases everything, however damaged. Nothing else may use the store meanwhile.
  virtual absl::Status Clear() = 0;
  // Frees the space of erased keys. It fails as a write does, and must not run beside one.
  virtual absl::Status Compact() = 0;
  // The free disk that it takes to write this much more. For any thread.
  virtual std::uint64_t RoomToWrite(std::uint64_t bytes) const = 0;
};

// Opens or creates a LevelDB database. One that is too damaged to open starts over, empty.
absl::StatusOr<std::unique_ptr<KeyValueStore>> OpenLevelDb(const std::string& directory);

// Reads one value from a temporary copy of the database, since opening LevelDB changes its files.
absl::StatusOr<std::optional<std::string>> PeekIntoLevelDb(const std::string& directory,
                                                           absl::string_view key);

}  // namespace escrow::storage
