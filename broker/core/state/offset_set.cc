#include "broker/core/state/offset_set.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "common/varint.h"

namespace escrow::core {

void OffsetSet::Append(std::uint64_t offset) {
  auto& block = blocks_.try_emplace(blocks_.end(), offset / kBlock)->second;
  CHECK(block.empty() || block.back() < offset % kBlock);
  block.push_back(static_cast<Rest>(offset % kBlock));
  ++size_;
}

bool OffsetSet::Erase(std::uint64_t offset) {
  if (!Contains(offset)) return false;
  const auto block = blocks_.find(offset / kBlock);
  std::vector<Rest>& rests = block->second;
  rests.erase(std::ranges::lower_bound(rests, offset % kBlock));
  if (rests.size() <= rests.capacity() / 4) rests.shrink_to_fit();
  if (rests.empty()) blocks_.erase(block);
  --size_;
  return true;
}

bool OffsetSet::Contains(std::uint64_t offset) const { return Next(offset) == offset; }

std::optional<std::uint64_t> OffsetSet::Next(std::uint64_t from) const {
  for (auto block = blocks_.lower_bound(from / kBlock); block != blocks_.end(); ++block) {
    const std::uint64_t base = block->first * kBlock;
    const auto rest = std::ranges::lower_bound(block->second, from - std::min(from, base));
    if (rest != block->second.end()) return base + *rest;
  }
  return std::nullopt;
}

std::string OffsetSet::Encode() const {
  std::string runs;
  std::uint64_t encoded_until = 0;
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  const auto end_run = [&] {
    if (first == end) return;
    AppendVarint(runs, first - std::exchange(encoded_until, end));
    AppendVarint(runs, end - first);
  };
  for (const auto& [quotient, rests] : blocks_) {
    for (const Rest rest : rests) {
      const std::uint64_t offset = (quotient * kBlock) + rest;
      if (offset != end) {
        end_run();
        first = offset;
      }
      end = offset + 1;
    }
  }
  end_run();
  return runs;
}

OffsetSet OffsetSet::Decode(absl::string_view runs) {
  OffsetSet set;
  std::uint64_t offset = 0;
  while (!runs.empty()) {
    offset += TakeVarint(runs);
    for (std::uint64_t left = TakeVarint(runs); left > 0; --left) set.Append(offset++);
  }
  return set;
}

void RunSet::Insert(std::uint64_t offset) {
  ++size_;
  const auto before = runs_.extract(offset);
  const std::uint64_t first = before ? before.mapped() : offset;
  const auto after = runs_.upper_bound(offset);
  if (after != runs_.end() && after->second == offset + 1) {
    after->second = first;
  } else {
    runs_.emplace_hint(after, offset + 1, first);
  }
}

void RunSet::EraseBefore(std::uint64_t end) {
  size_ -= CountBefore(end);
  const auto kept = runs_.erase(runs_.begin(), runs_.upper_bound(end));
  if (kept != runs_.end()) kept->second = std::max(kept->second, end);
}

std::uint64_t RunSet::NextAbsent(std::uint64_t from) const {
  const auto run = runs_.upper_bound(from);
  return run != runs_.end() && run->second <= from ? run->first : from;
}

std::uint64_t RunSet::CountBefore(std::uint64_t end) const {
  std::uint64_t count = 0;
  for (auto run = runs_.begin(); run != runs_.end() && run->second < end; ++run) {
    count += std::min(run->first, end) - run->second;
  }
  return count;
}

RunSet::Encoded RunSet::Encode() const {
  Encoded encoded;
  for (std::uint64_t previous_end = 0; const auto& [end, first] : runs_) {
    encoded.Add(first - std::exchange(previous_end, end));
    encoded.Add(end - first);
  }
  return encoded;
}

RunSet RunSet::Decode(const Encoded& encoded) {
  RunSet decoded;
  std::uint64_t end = 0;
  for (int i = 0; i + 1 < encoded.size(); i += 2) {
    const std::uint64_t first = end + encoded[i];
    end = first + encoded[i + 1];
    decoded.runs_.emplace_hint(decoded.runs_.end(), end, first);
    decoded.size_ += end - first;
  }
  return decoded;
}

void OffsetQueue::Push(std::uint64_t offset) {
  CHECK_GT(offset, last_);
  AppendVarint(steps_, offset - std::exchange(last_, offset));
}

bool OffsetQueue::Pop() {
  if (first_ == last_) return false;
  absl::string_view rest = absl::string_view(steps_).substr(popped_);
  first_ += TakeVarint(rest);
  popped_ = steps_.size() - rest.size();
  if (popped_ > steps_.size() / 2) {
    steps_.erase(0, std::exchange(popped_, 0));
    steps_.shrink_to_fit();
  }
  return true;
}

void OffsetQueue::SaveTo(records::CheckpointHead::KeyQueue& out) const {
  out.set_first(first_);
  out.set_last(last_);
  out.mutable_steps()->assign(steps_, popped_);
}

}  // namespace escrow::core
