// The unit in which the log grows. docs/storage-format.md has the bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "common/extent.h"

namespace escrow::storage {

inline constexpr std::size_t kBatchHeaderSize = 40;
inline constexpr std::size_t kItemHeaderSize = 8;

// Without a record the log cannot be replayed; a damaged body costs only that one message.
enum class ItemKind : std::uint8_t { kRecord, kBody };

struct Item {
  ItemKind kind = ItemKind::kRecord;
  Extent extent;
  absl::string_view content;
  bool intact = false;
};

struct BatchHeader {
  LogPosition position{};
  // Of the items. A header without items marks the end of the log.
  std::uint32_t length = 0;
  std::uint32_t items_crc = 0;
  // The term of the leader that wrote the batch, and the batch's rank in the log, from 1.
  std::uint64_t epoch = 0;
  std::uint64_t index = 0;
  // Where the frame that it was written in begins. All before that was durable by then.
  LogPosition frame_start{};

  LogPosition end() const { return position + kBatchHeaderSize + length; }

  void Encode(std::uint32_t salt, char* out) const;
  // Fails unless `bytes` begin with a header that was written at `position` under `salt`.
  static std::optional<BatchHeader> Decode(absl::string_view bytes, LogPosition position,
                                           std::uint32_t salt);
};

// A batch in the making. Each item's place in the log is known as soon as it is added.
class Batch {
 public:
  // Starts over, keeping the memory.
  void Reset(LogPosition position, std::uint64_t epoch, std::uint64_t index);
  void ReleaseMemory();

  // `fill` writes exactly `size` bytes.
  Extent Add(ItemKind kind, std::size_t size, absl::FunctionRef<void(char*)> fill);
  Extent Add(ItemKind kind, absl::string_view content);

  // The content of an item of this batch, or nothing if it lies elsewhere.
  std::optional<absl::string_view> Find(Extent extent) const;

  bool empty() const { return header_.length == 0; }
  const BatchHeader& header() const { return header_; }
  // Where the next batch will begin.
  LogPosition end() const { return empty() ? header_.position : header_.end(); }

  // The batch as one frame, followed by the end mark. Items can still be found meanwhile.
  absl::string_view Frame(std::uint32_t salt);
  // The header and the items. Another thread may be writing the frame meanwhile.
  std::string Copy(std::uint32_t salt) const;

 private:
  std::size_t frame_size() const { return header_.length + (2 * kBatchHeaderSize); }

  BatchHeader header_;
  // Room for the header, the items, and room for the end mark. Then what earlier batches have left,
  // so that the room need not be zeroed again.
  std::string bytes_ = std::string(2 * kBatchHeaderSize, '\0');
};

// The item that `bytes` begin with, or nothing if they are too short for it.
std::optional<Item> DecodeItem(absl::string_view bytes, LogPosition position);

// Splits a batch. Fails if its items are not the ones that the header was written for.
bool DecodeItems(const BatchHeader& header, absl::string_view bytes, std::vector<Item>& items);

}  // namespace escrow::storage
