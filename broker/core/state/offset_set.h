// Offsets by the million, at a few bytes each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/strings/string_view.h"
#include "broker/core/base/records.h"

namespace escrow::core {

class OffsetSet {
 public:
  // It must be above all that the set holds.
  void Append(std::uint64_t offset);
  // Gives whether it was there.
  bool Erase(std::uint64_t offset);
  bool Contains(std::uint64_t offset) const;
  // The first offset from `from` on.
  std::optional<std::uint64_t> Next(std::uint64_t from) const;

  std::size_t size() const { return size_; }
  // An estimate of its memory.
  std::size_t bytes() const { return (size_ * sizeof(Rest)) + (blocks_.size() * kBytesPerBlock); }

  // As `CheckpointHead.Subscription` describes it.
  std::string Encode() const;
  static OffsetSet Decode(absl::string_view runs);

 private:
  using Rest = std::uint16_t;
  // An erase moves up to a block's content.
  static constexpr std::uint64_t kBlock = 1 << 14;
  static constexpr std::size_t kBytesPerBlock = 64;

  // By quotient, the sorted remainders. None is empty.
  absl::btree_map<std::uint64_t, std::vector<Rest>> blocks_;
  std::size_t size_ = 0;
};

// Offsets that come in long runs, in any order.
class RunSet {
 public:
  using Encoded = google::protobuf::RepeatedField<std::uint64_t>;

  // It must not be there yet.
  void Insert(std::uint64_t offset);
  void EraseBefore(std::uint64_t end);
  // The first offset from `from` on that is not there.
  std::uint64_t NextAbsent(std::uint64_t from) const;
  bool Contains(std::uint64_t offset) const { return NextAbsent(offset) != offset; }
  std::uint64_t CountBefore(std::uint64_t end) const;

  std::uint64_t size() const { return size_; }
  std::size_t runs() const { return runs_.size(); }
  // An estimate of its memory.
  std::size_t bytes() const { return runs_.size() * kBytesPerRun; }

  // As `CheckpointHead.Subscription` describes it.
  Encoded Encode() const;
  static RunSet Decode(const Encoded& encoded);

 private:
  static constexpr std::size_t kBytesPerRun = 24;

  // From end to first. They neither touch nor overlap.
  absl::btree_map<std::uint64_t, std::uint64_t> runs_;
  std::uint64_t size_ = 0;
};

// Rising offsets, first in and first out. It is never empty.
class OffsetQueue {
 public:
  explicit OffsetQueue(std::uint64_t first) : first_(first), last_(first) {}
  explicit OffsetQueue(const records::CheckpointHead::KeyQueue& saved)
      : first_(saved.first()), last_(saved.last()), steps_(saved.steps()) {}

  void Push(std::uint64_t offset);
  std::uint64_t front() const { return first_; }
  // False if that was the last, and the queue is to be dropped.
  bool Pop();

  void SaveTo(records::CheckpointHead::KeyQueue& out) const;

 private:
  std::uint64_t first_;
  std::uint64_t last_;
  // Varints. The first `popped_` bytes are used up.
  std::string steps_;
  std::size_t popped_ = 0;
};

}  // namespace escrow::core
