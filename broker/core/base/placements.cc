#include "broker/core/base/placements.h"

namespace escrow::core {
namespace {

// Its switches have no default, so a new kind of record or op does not compile until it is named.
class PlacementFinder {
 public:
  PlacementFinder(const records::Record& record, Extent extent,
                  absl::FunctionRef<void(const Placement&)> visit)
      : record_(record), extent_(extent), visit_(visit) {}

  void Run() const {
    using records::Record;
    switch (record_.kind_case()) {
      case Record::kSent:
        return On(record_.sent());
      case Record::kStaged:
        return On(record_.staged());
      case Record::kOp:
        return On(record_.op());
      case Record::kReleased:
        return PlaceReleased(record_.released().entries(), nullptr);
      case Record::kDeadLettered:
        return PlaceReleased(record_.dead_lettered().entries(), nullptr);
      case Record::kRedriven:
        return On(record_.redriven());
      case Record::kMoved:
        return On(record_.moved());
      case Record::kDelivered:
      case Record::kAcked:
      case Record::kNacked:
      case Record::kLapsed:
      case Record::kExpired:
      case Record::kFiltersChanged:
      case Record::kQueuesSet:
      case Record::kQueuesChanged:
      case Record::kProducerRegistered:
      case Record::kProducersExpired:
      case Record::kTopicCreated:
      case Record::kSubscribed:
      case Record::kCheckpointHead:
      case Record::kCheckpointChunk:
      case Record::kTrimmed:
      case Record::kGroupConfigured:
      case Record::kPaused:
      case Record::kUnsubscribed:
      case Record::kAttached:
      case Record::kDetached:
      case Record::kTopicDeleted:
      case Record::kChecksConfigured:
      case Record::kAudited:
      case Record::kElected:
      case Record::kBranched:
      case Record::KIND_NOT_SET:
        return;
    }
  }

 private:
  void On(const records::Sent& sent) const {
    PlaceReleased(sent.released(), &sent.id());
    for (const records::Entry& entry : sent.released()) {
      if (entry.held()) Place(kHalfTopic, entry, &sent.id());
    }
  }

  void On(const records::Staged& staged) const {
    for (const records::Entry& half : staged.halves()) Place(kHalfTopic, half, &staged.id());
    if (staged.has_marker()) Place(kHalfTopic, staged.marker(), &staged.id());
  }

  void On(const records::Op& op) const {
    using records::Op;
    records::Entry own;
    SetEntry(own, kOpTopic, op.offset(), extent_);
    Place(kOpTopic, own, &op.id());
    switch (op.kind_case()) {
      case Op::kDecided:
        return PlaceReleased(op.decided().messages(), &op.id(), IsCommit(record_));
      case Op::kChecked:
      case Op::kUnknown:
      case Op::kParked:
      case Op::kCheckRequested:
      case Op::kRollbackUnconfirmed:
      case Op::kConflict:
      case Op::kRecalled:
      case Op::kVoted:
      case Op::kForgotten:
      case Op::kResent:
      case Op::kDismissed:
      case Op::KIND_NOT_SET:
        return;
    }
  }

  void On(const records::Redriven& redriven) const {
    for (const records::Redriven::Letter& letter : redriven.letters()) {
      const records::Entry& entry = letter.entry();
      if (entry.size() == 0) continue;
      visit_({TopicId{entry.topic()}, entry, nullptr, extent_.position,
              letter.released_at_ms() != 0 ? letter.released_at_ms() : record_.at_ms()});
    }
  }

  void On(const records::Moved& moved) const {
    for (const records::Moved::Body& body : moved.bodies()) {
      visit_({TopicId{body.entry().topic()}, body.entry(),
              body.has_owner() ? &body.owner() : nullptr, LogPosition{body.numbered_in()},
              body.numbered_at_ms()});
    }
  }

  void PlaceReleased(const Entries& entries, const records::Id* owner, bool commit = true) const {
    for (const records::Entry& entry : entries) {
      if (TakesEffect(entry, commit) && HasOffset(entry)) {
        Place(TopicId{entry.topic()}, entry, owner);
      }
    }
  }

  void Place(TopicId topic, const records::Entry& entry, const records::Id* owner) const {
    visit_({topic, entry, owner, extent_.position, record_.at_ms()});
  }

  const records::Record& record_;
  const Extent extent_;
  const absl::FunctionRef<void(const Placement&)> visit_;
};

}  // namespace

void VisitPlacements(const records::Record& record, Extent extent,
                     absl::FunctionRef<void(const Placement&)> visit) {
  PlacementFinder(record, extent, visit).Run();
}

}  // namespace escrow::core
