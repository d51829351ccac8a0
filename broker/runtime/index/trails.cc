#include "broker/runtime/index/trails.h"

#include <limits>

#include "broker/core/base/placements.h"
#include "broker/runtime/index/indexing.h"
#include "storage/coding.h"

namespace escrow::runtime {
namespace {

using core::Raw;

// A slot of a finish series has the number of one offset. Its first extra has a bit for each other
// offset of the same block that its record finishes. No offset is finished twice, so no slot
// replaces another.
constexpr std::uint64_t kFinishBlock = 64;

std::uint64_t BitInBlock(std::uint64_t offset) {
  return std::uint64_t{1} << (offset % kFinishBlock);
}

storage::Series FinishSeries(std::uint64_t subscription) { return {'f', subscription}; }
storage::Series FailureSeries(std::uint64_t subscription) { return {'n', subscription}; }
// Subscription ids are random, so the sums do not meet.
storage::Series CommitSeries(std::uint64_t subscription, std::uint32_t queue) {
  return {'q', subscription + queue};
}
storage::Series NoteSeries(core::TopicId topic) { return {'d', Raw(topic)}; }

std::string FilterRow(std::uint64_t hash) {
  std::string row = "f";
  storage::AppendSortable(row, hash);
  return row;
}

// A row goes on with the topic and the offset.
std::string PlaceRowPrefix(core::MessageId id) {
  std::string row = "p";
  storage::AppendSortable(row, Raw(id.transaction.producer));
  storage::AppendSortable(row, id.transaction.sequence);
  storage::AppendSortable(row, id.part);
  return row;
}

class TrailIndexer {
 public:
  TrailIndexer(const v1::records::Record& record, Extent extent, storage::Index& index)
      : record_(record), extent_(extent), index_(index) {}

  void Run() {
    using v1::records::Record;
    switch (record_.kind_case()) {
      case Record::kAcked:
        return Finish(record_.acked());
      case Record::kOp:
        return On(record_.op().decided());
      case Record::kDelivered:
        return On(record_.delivered());
      case Record::kNacked:
        return record_.nacked().untried() ? void() : Fail(record_.nacked());
      case Record::kLapsed:
        return Fail(record_.lapsed());
      case Record::kExpired:
        return Finish(record_.expired().subscription(), record_.expired().offsets());
      case Record::kDeadLettered:
        return On(record_.dead_lettered());
      case Record::kRedriven:
        return On(record_.redriven());
      case Record::kReleased:
        return On(record_.released());
      case Record::kQueuesChanged:
        return On(record_.queues_changed());
      case Record::kFiltersChanged:
        return On(record_.filters_changed());
      case Record::kSent:
        return On(record_.sent());
      case Record::kMoved:
        return On(record_.moved());
      case Record::kTrimmed:
        return On(record_.trimmed());
      default:
        return;
    }
  }

 private:
  void On(const v1::records::Op::Decided& decided) {
    if (decided.outcome() != v1::OUTCOME_COMMIT) return;
    for (const v1::records::Acked& acked : decided.acks()) Finish(acked);
  }

  void On(const v1::records::Delivered& delivered) {
    Finish(delivered.subscription(), delivered.skipped_offsets());
    const core::OffsetRuns& runs = delivered.skipped_runs();
    for (int i = 0; i + 1 < runs.size(); i += 2) {
      for (std::uint64_t step = 0; step < runs[i + 1]; ++step) {
        Gather(delivered.subscription(), runs[i] + step);
      }
    }
    Flush(delivered.subscription());
  }

  void On(const v1::records::DeadLettered& dead) {
    for (int i = 0; i < dead.entries_size(); ++i) {
      Gather(dead.subscription(),
             dead.offsets().empty() ? dead.entries(i).origin_offset() : dead.offsets(i));
      NoteDeath(dead.entries(i));
    }
    Flush(dead.subscription());
  }

  void On(const v1::records::Redriven& redriven) {
    Finish(redriven.acked());
    for (const v1::records::Redriven::Letter& letter : redriven.letters()) {
      if (core::TopicId{letter.entry().topic()} != core::kRedriveTopic) continue;
      index_.Put(NoteSeries(core::kRedriveTopic), SlotAt(letter.entry().offset()));
    }
  }

  void On(const v1::records::Released& released) {
    for (const std::uint64_t half_offset : released.half_offsets()) {
      index_.Put(NoteSeries(core::kHalfTopic), SlotAt(half_offset));
    }
  }

  void On(const v1::records::QueuesChanged& changed) {
    for (const v1::records::QueuesChanged::Queue& queue : changed.queues()) {
      if (!queue.has_offset()) continue;
      index_.Put(CommitSeries(changed.subscription(), queue.queue()), SlotAt(queue.offset()));
    }
  }

  void On(const v1::records::FiltersChanged& changed) {
    if (changed.has_added()) index_.PutKey(FilterRow(core::HashFilter(changed.added())), extent_);
  }

  void On(const v1::records::Sent& sent) {
    if (!sent.has_copy_of()) return;
    core::VisitPlacements(record_, extent_, [&](const core::Placement& placement) {
      NotePlace(sent.copy_of(), {placement.topic, placement.entry.offset()});
      NoteDeath(placement.entry);
    });
  }

  void On(const v1::records::Moved& moved) {
    for (const v1::records::Moved::Body& body : moved.bodies()) {
      const v1::records::Entry& entry = body.entry();
      if (body.has_message()) {
        NotePlace(body.message(), {core::TopicId{entry.topic()}, entry.offset()});
      }
      NoteDeath(entry);
    }
  }

  void On(const v1::records::Trimmed& trimmed) {
    for (const v1::records::Trimmed::Loss& loss : trimmed.losses()) {
      Finish(loss.subscription(), loss.unacked());
    }
  }

  void NotePlace(const v1::records::MessageId& id, core::TopicOffset place) {
    std::string row = PlaceRowPrefix(core::IdOf(id));
    storage::AppendSortable(row, Raw(place.topic));
    storage::AppendSortable(row, place.offset);
    index_.PutKey(std::move(row), extent_);
  }

  void NoteDeath(const v1::records::Entry& entry) {
    if (!entry.has_death()) return;
    index_.Put(NoteSeries(core::TopicId{entry.topic()}), SlotAt(entry.offset()));
  }

  void Fail(const auto& failed) {
    for (const std::uint64_t offset : failed.offsets()) {
      index_.Put(FailureSeries(failed.subscription()), SlotAt(offset));
    }
  }

  void Finish(const v1::records::Acked& acked) { Finish(acked.subscription(), acked.offsets()); }

  void Finish(std::uint64_t subscription,
              const google::protobuf::RepeatedField<std::uint64_t>& offsets) {
    for (const std::uint64_t offset : offsets) Gather(subscription, offset);
    Flush(subscription);
  }

  void Gather(std::uint64_t subscription, std::uint64_t offset) {
    if (gathered_ != 0 && offset / kFinishBlock != first_ / kFinishBlock) Flush(subscription);
    if (gathered_ == 0) first_ = offset;
    gathered_ |= BitInBlock(offset);
  }

  void Flush(std::uint64_t subscription) {
    if (gathered_ == 0) return;
    storage::Slot slot = SlotAt(first_);
    slot.extras[0] = std::exchange(gathered_, 0) & ~BitInBlock(first_);
    index_.Put(FinishSeries(subscription), slot);
  }

  storage::Slot SlotAt(std::uint64_t number) const {
    return {number, extent_, extent_.position, record_.at_ms()};
  }

  const v1::records::Record& record_;
  const Extent extent_;
  storage::Index& index_;
  // The finished offsets of one block that have no slot yet.
  std::uint64_t first_ = 0;
  std::uint64_t gathered_ = 0;
};

}  // namespace

void IndexTrails(const v1::records::Record& record, Extent extent, storage::Index& index) {
  TrailIndexer(record, extent, index).Run();
}

core::Trails::Found IndexedTrails::FindFinish(core::SubscriptionId id, std::uint64_t offset) {
  const std::uint64_t first = offset - (offset % kFinishBlock);
  const auto slots = index_.Read(FinishSeries(Raw(id)), first, first + kFinishBlock, kFinishBlock);
  if (!slots.ok()) return on_failure_(slots.status());
  // Format 2 redrove a message to its old offset, where it could be finished again.
  std::optional<core::RecordRef> latest;
  for (const storage::Slot& slot : *slots) {
    const bool covers = slot.number == offset || (slot.extras[0] & BitInBlock(offset)) != 0;
    if (covers && (!latest || slot.extent.position > latest->extent.position)) {
      latest = core::RecordRef{slot.extent, slot.numbered_at_ms};
    }
  }
  return latest;
}

core::Trails::Found IndexedTrails::FindFailure(core::SubscriptionId id, std::uint64_t offset) {
  return FindFirst(FailureSeries(Raw(id)), offset, offset + 1);
}

core::Trails::Found IndexedTrails::FindCommit(core::SubscriptionId id, std::uint32_t queue,
                                              std::uint64_t offset) {
  return FindFirst(CommitSeries(Raw(id), queue), offset + 1,
                   std::numeric_limits<std::uint64_t>::max());
}

core::Trails::Found IndexedTrails::FindNote(core::TopicOffset place) {
  return FindFirst(NoteSeries(place.topic), place.offset, place.offset + 1);
}

core::Trails::Found IndexedTrails::FindFilter(std::uint64_t hash) {
  const auto extent = index_.FindKey(FilterRow(hash));
  if (!extent.ok()) return on_failure_(extent.status());
  if (!*extent) return std::nullopt;
  return core::RecordRef{**extent};
}

absl::StatusOr<std::vector<core::TopicOffset>> IndexedTrails::FindPlaces(core::MessageId id,
                                                                         std::size_t limit) {
  const std::string prefix = PlaceRowPrefix(id);
  const auto rows = index_.FindKeys(prefix, prefix, limit);
  if (!rows.ok()) return on_failure_(rows.status());
  std::vector<core::TopicOffset> places;
  for (const auto& [row, extent] : *rows) {
    const char* fields = &row[prefix.size()];
    places.push_back({core::TopicId{static_cast<std::uint32_t>(storage::LoadSortable(fields))},
                      storage::LoadSortable(fields + sizeof(std::uint64_t))});
  }
  return places;
}

absl::StatusOr<std::vector<core::KeyMatch>> IndexedTrails::FindMessages(const std::string& key,
                                                                        core::KeyMatch from,
                                                                        std::size_t limit) {
  const auto rows = index_.FindKeys(SightingRowPrefix(key), SightingRow(key, from), limit);
  if (!rows.ok()) return on_failure_(rows.status());
  std::vector<core::KeyMatch> sightings;
  for (const auto& [row, extent] : *rows) sightings.push_back(SightingOf(row));
  return sightings;
}

core::Trails::Found IndexedTrails::FindFirst(storage::Series series, std::uint64_t first,
                                             std::uint64_t end) {
  const auto slots = index_.Read(series, first, end, 1);
  if (!slots.ok()) return on_failure_(slots.status());
  if (slots->empty()) return std::nullopt;
  return core::RecordRef{slots->front().extent, slots->front().numbered_at_ms};
}

}  // namespace escrow::runtime
