#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cstdlib>
#include <map>
#include <random>
#include <set>

#include "broker/core/base/config.h"
#include "broker/core/base/ids.h"
#include "broker/core/state/offset_set.h"
#include "broker/core/state/sequence_set.h"
#include "common/units.h"
#include "storage/coding.h"
#include "storage/index/index.h"
#include "storage/log/batch.h"
#include "test-kit/src/model_store.h"
#include "tests/fuzz/targets.h"

namespace escrow {
namespace {

using Number = std::uint64_t;

// Every run tries the same cases, unless the environment asks for others.
[[maybe_unused]] const int kSeeded = setenv("RC_PARAMS", "seed=1", /*replace=*/0);

// RapidCheck's own ranges start small and grow; these do not.
Number Below(Number end) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<Number>(0, end));
}

// Replaces, inserts or erases one character.
std::string Mutated(std::string text) {
  const Number at = Below(text.size());
  const Number erased = Below(2);
  const Number inserted = Below(2);
  return text.replace(at, erased, inserted, *rc::gen::elementOf(std::string("019afF-+. _")));
}

RC_GTEST_PROP(RunSet, AgreesWithAPlainSetThroughACheckpoint, ()) {
  constexpr Number kOffsets = 40;
  core::RunSet set;
  std::set<Number> plain;
  for (Number steps = Below(60); steps > 0; --steps) {
    const Number offset = Below(kOffsets);
    if (Below(20) == 0) {
      set.EraseBefore(offset);
      plain.erase(plain.begin(), plain.lower_bound(offset));
    } else if (plain.insert(offset).second) {
      set.Insert(offset);
    }
  }
  RC_ASSERT(set.size() == plain.size());
  set = core::RunSet::Decode(set.Encode());
  Number before = 0;
  for (Number offset = 0; offset <= kOffsets; ++offset) {
    RC_ASSERT(set.CountBefore(offset) == before);
    RC_ASSERT(set.Contains(offset) == plain.contains(offset));
    RC_ASSERT(!plain.contains(set.NextAbsent(offset)));
    before += plain.count(offset);
  }
  RC_ASSERT(set.size() == before);
}

RC_GTEST_PROP(SequenceSet, AgreesWithAPlainSet, (const std::vector<std::uint8_t>& firsts)) {
  core::SequenceSet set;
  std::set<Number> used{0};
  for (const Number first : firsts) {
    const Number end = first + 2 + Below(5);
    set.Add(first + 1, end);
    for (Number sequence = first + 1; sequence < end; ++sequence) used.insert(sequence);
  }
  for (Number sequence = 0; sequence < 270; ++sequence) {
    RC_ASSERT(set.IsUnused(sequence) == !used.contains(sequence));
  }
  RC_ASSERT(set.next() == *used.rbegin() + 1);
}

RC_GTEST_PROP(SequenceSet, StaysSmallAndNeverTakesAUsedNumberForNew, (std::uint32_t seed)) {
  std::mt19937 random(seed);
  core::SequenceSet set;
  std::vector<Number> used(core::limits::kSequenceGaps + 100);
  for (Number& sequence : used) {
    sequence = 1 + (random() % 100'000);
    set.Add(sequence, sequence + 1);
  }
  RC_ASSERT(set.ranges().size() <= core::limits::kSequenceGaps);
  RC_ASSERT(std::ranges::none_of(used, [&](Number sequence) { return set.IsUnused(sequence); }));
}

RC_GTEST_PROP(TransactionId, HasExactlyOneText, (Number producer, std::uint32_t sequence)) {
  const core::TransactionId id{core::ProducerId{producer}, Number{sequence} + 1};
  RC_ASSERT(static_cast<bool>(core::TransactionId::Parse(id.ToString()) == id));
  const std::string text = Mutated(id.ToString());
  if (const auto other = core::TransactionId::Parse(text)) RC_ASSERT(other->ToString() == text);
}

RC_GTEST_PROP(Receipt, SurvivesItsText,
              (Number subscription, Number offset, std::uint32_t attempt)) {
  const core::Receipt receipt{core::SubscriptionId{subscription}, offset, attempt};
  const auto parsed = core::Receipt::Parse(receipt.ToString());
  // Attempt 0 is that of a message which has not been delivered, and so has no receipt.
  RC_ASSERT(parsed.has_value() == (attempt > 0));
  if (!parsed) return;
  RC_ASSERT(core::Raw(parsed->subscription) == subscription);
  RC_ASSERT(parsed->offset == offset);
  RC_ASSERT(parsed->attempt == attempt);
}

RC_GTEST_PROP(Coding, DeltasComeBack, (const std::vector<Number>& values)) {
  std::string bytes;
  Number previous = 0;
  for (const Number value : values) storage::AppendDelta(bytes, value, previous);
  absl::string_view rest = bytes;
  previous = 0;
  for (const Number value : values) RC_ASSERT(storage::TakeDelta(rest, previous) == value);
  RC_ASSERT(rest.empty());
}

// Nothing if any part of the batch is damaged.
std::optional<std::vector<std::string>> DecodeFrame(absl::string_view frame, LogPosition position,
                                                    std::uint32_t salt) {
  const auto header = storage::BatchHeader::Decode(frame, position, salt);
  std::vector<storage::Item> items;
  if (!header ||
      !DecodeItems(*header, frame.substr(storage::kBatchHeaderSize, header->length), items)) {
    return std::nullopt;
  }
  std::vector<std::string> contents;
  for (const storage::Item& item : items) {
    if (!item.intact) return std::nullopt;
    contents.emplace_back(item.content);
  }
  return contents;
}

RC_GTEST_PROP(Batch, ComesBackWholeAndShowsAnyFlippedBit, (std::uint32_t at, std::uint32_t salt)) {
  const auto contents = *rc::gen::scale(0.2, rc::gen::arbitrary<std::vector<std::string>>());
  const LogPosition position{at};
  storage::Batch batch;
  batch.Reset(position, 1, 1);
  for (const std::string& content : contents) {
    batch.Add(Below(2) == 0 ? storage::ItemKind::kBody : storage::ItemKind::kRecord, content);
  }
  std::string frame(batch.Frame(salt));
  RC_ASSERT(DecodeFrame(frame, position, salt).value() == contents);
  RC_ASSERT_FALSE(DecodeFrame(frame, position, salt + 1).has_value());
  RC_ASSERT_FALSE(DecodeFrame(frame, position + 1, salt).has_value());
  char& byte = frame[Below(frame.size() - storage::kBatchHeaderSize)];
  byte = static_cast<char>(byte ^ (1 << Below(8)));
  RC_ASSERT_FALSE(DecodeFrame(frame, position, salt).has_value());
}

RC_GTEST_PROP(Index, AgreesWithAMapThroughWritesMovesAndSweeps, ()) {
  constexpr storage::Series kSeries{'t', 3};
  constexpr Number kNumbers = 4 * storage::kPageSlots;
  testing::ModelStore store;
  storage::Index index(store);
  std::map<Number, storage::Slot> model;
  LogPosition end{};
  LogPosition floor{};
  for (Number steps = Below(60); steps > 0; --steps) {
    const storage::Slot slot{Below(2) == 0 ? Below(8) : Below(kNumbers),
                             {end, 10},
                             end,
                             1,
                             {Below(2), Below(2), Below(2)}};
    end = end + 10 + Below(kMiB);
    index.Put(kSeries, model[slot.number] = slot);
    if (Below(4) == 0) {
      RC_ASSERT(store.Write(index.Freeze({.covered = end})->Encode()).ok());
      index.Thaw();
    }
    if (Below(10) == 0) {
      index.HideBefore(floor = floor + Below(end - floor));
      RC_ASSERT(storage::SweepIndex(store, "", floor, 1 + Below(20)).ok());
    }
  }
  std::erase_if(model, [&](const auto& entry) { return entry.second.extent.position < floor; });

  const Number first = Below(2) * Below(kNumbers);
  const Number limit = 1 + Below(40);
  const LogPosition until = floor + Below(end - floor + 1);
  std::vector<storage::Slot> from_first;
  std::vector<storage::Slot> pointing_before;
  for (const auto& [number, slot] : model) {
    if (number >= first && from_first.size() < limit) from_first.push_back(slot);
    if (slot.extent.position < until) pointing_before.push_back(slot);
  }
  RC_ASSERT(index.Read(kSeries, first, kNumbers, limit).value() == from_first);
  std::vector<storage::Slot> visited;
  const auto visit = [&](storage::Series /*series*/, const storage::Slot& slot) {
    visited.push_back(slot);
  };
  RC_ASSERT(index.VisitPointingInto(kSeries.kind, floor, until, visit).ok());
  RC_ASSERT(visited == pointing_before);
}

RC_GTEST_PROP(Units, WhatIsPrintedReadsBackNearly, (std::uint32_t amount)) {
  const std::chrono::milliseconds duration(amount);
  const std::int64_t read_ms = ParseDuration(FormatDuration(duration)).value().count();
  RC_ASSERT(read_ms <= duration.count());
  RC_ASSERT(duration.count() - read_ms <= duration.count() / 24);
  const auto read_bytes = static_cast<std::int64_t>(ParseByteSize(FormatByteSize(amount)).value());
  RC_ASSERT(std::abs(read_bytes - std::int64_t{amount}) <= std::int64_t{amount} / 19);
}

// The targets check for themselves, and abort.
TEST(FuzzTargets, TakeTheirSeedsWholeAndCutShort) {
  for (const fuzz::Target& target : fuzz::kTargets) {
    const std::vector<std::string> seeds = target.seeds();
    EXPECT_FALSE(seeds.empty()) << target.name;
    for (const std::string& seed : seeds) {
      target.run(seed);
      target.run(seed.substr(0, seed.size() * 2 / 3));
    }
  }
}

}  // namespace
}  // namespace escrow
