#include "storage/log/batch.h"

#include <glog/logging.h>

#include "storage/coding.h"

namespace escrow::storage {
namespace {

constexpr std::uint32_t kMaxBatchLength = 1U << 30;

// Seeded with the position, so that an item left over from elsewhere never passes for this one.
std::uint32_t ItemCrc(LogPosition position, absl::string_view content) {
  const std::uint64_t seed = ToInteger(position);
  return Crc32c(static_cast<std::uint32_t>(seed ^ (seed >> 32)), content);
}

}  // namespace

void BatchHeader::Encode(std::uint32_t salt, char* out) const {
  Store(out + 4, static_cast<std::uint32_t>(position - frame_start));
  Store(out + 8, ToInteger(position));
  Store(out + 16, length);
  Store(out + 20, items_crc);
  Store(out + 24, epoch);
  Store(out + 32, index);
  Store(out, Crc32c(salt, {out + 4, kBatchHeaderSize - 4}));
}

std::optional<BatchHeader> BatchHeader::Decode(absl::string_view bytes, LogPosition position,
                                               std::uint32_t salt) {
  if (bytes.size() < kBatchHeaderSize) return std::nullopt;
  const char* in = bytes.data();
  if (Load<std::uint64_t>(in + 8) != ToInteger(position)) return std::nullopt;
  if (Load<std::uint32_t>(in) != Crc32c(salt, {in + 4, kBatchHeaderSize - 4})) return std::nullopt;
  const auto into_frame = Load<std::uint32_t>(in + 4);
  const auto length = Load<std::uint32_t>(in + 16);
  if (into_frame > ToInteger(position) || length > kMaxBatchLength) return std::nullopt;
  return BatchHeader{.position = position,
                     .length = length,
                     .items_crc = Load<std::uint32_t>(in + 20),
                     .epoch = Load<std::uint64_t>(in + 24),
                     .index = Load<std::uint64_t>(in + 32),
                     .frame_start = LogPosition{ToInteger(position) - into_frame}};
}

void Batch::Reset(LogPosition position, std::uint64_t epoch, std::uint64_t index) {
  header_ = {.position = position, .epoch = epoch, .index = index, .frame_start = position};
}

void Batch::ReleaseMemory() {
  bytes_.resize(frame_size());
  bytes_.shrink_to_fit();
}

Extent Batch::Add(ItemKind kind, std::size_t size, absl::FunctionRef<void(char*)> fill) {
  CHECK_LE(header_.length + kItemHeaderSize + size, kMaxBatchLength);
  const Extent extent{header_.end(), static_cast<std::uint32_t>(kItemHeaderSize + size)};
  if (const std::size_t needed = frame_size() + extent.size; bytes_.size() < needed)
    bytes_.resize(needed);
  char* item = &bytes_[extent.position - header_.position];
  fill(item + kItemHeaderSize);
  Store(item, static_cast<std::uint32_t>(size << 1 | (kind == ItemKind::kBody ? 1 : 0)));
  Store(item + 4, ItemCrc(extent.position, {item + kItemHeaderSize, size}));
  header_.items_crc = Crc32c(header_.items_crc, {item, kItemHeaderSize});
  header_.length += extent.size;
  return extent;
}

Extent Batch::Add(ItemKind kind, absl::string_view content) {
  return Add(kind, content.size(), [&](char* out) { content.copy(out, content.size()); });
}

std::optional<absl::string_view> Batch::Find(Extent extent) const {
  if (extent.position < header_.position || extent.end() > end()) return std::nullopt;
  return absl::string_view(bytes_).substr(extent.position - header_.position + kItemHeaderSize,
                                          extent.size - kItemHeaderSize);
}

absl::string_view Batch::Frame(std::uint32_t salt) {
  header_.Encode(salt, bytes_.data());
  const BatchHeader end_mark{.position = header_.end(),
                             .epoch = header_.epoch,
                             .index = header_.index + 1,
                             .frame_start = header_.position};
  end_mark.Encode(salt, &bytes_[frame_size() - kBatchHeaderSize]);
  return {bytes_.data(), frame_size()};
}

std::string Batch::Copy(std::uint32_t salt) const {
  std::string copy;
  copy.reserve(kBatchHeaderSize + header_.length);
  copy.resize(kBatchHeaderSize);
  header_.Encode(salt, copy.data());
  copy.append(bytes_, kBatchHeaderSize, header_.length);
  return copy;
}

std::optional<Item> DecodeItem(absl::string_view bytes, LogPosition position) {
  if (bytes.size() < kItemHeaderSize) return std::nullopt;
  const auto size_and_kind = Load<std::uint32_t>(bytes.data());
  const std::size_t size = size_and_kind >> 1;
  if (size > bytes.size() - kItemHeaderSize) return std::nullopt;
  const absl::string_view content = bytes.substr(kItemHeaderSize, size);
  return Item{.kind = (size_and_kind & 1) != 0 ? ItemKind::kBody : ItemKind::kRecord,
              .extent = {position, static_cast<std::uint32_t>(kItemHeaderSize + size)},
              .content = content,
              .intact = Load<std::uint32_t>(bytes.data() + 4) == ItemCrc(position, content)};
}

bool DecodeItems(const BatchHeader& header, absl::string_view bytes, std::vector<Item>& items) {
  items.clear();
  if (bytes.size() != header.length) return false;
  std::uint32_t crc = 0;
  for (LogPosition position = header.position + kBatchHeaderSize; !bytes.empty();) {
    const std::optional<Item> item = DecodeItem(bytes, position);
    if (!item) return false;
    crc = Crc32c(crc, bytes.substr(0, kItemHeaderSize));
    bytes.remove_prefix(item->extent.size);
    position = item->extent.end();
    items.push_back(*item);
  }
  return crc == header.items_crc;
}

}  // namespace escrow::storage
