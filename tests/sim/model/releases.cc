#include "tests/sim/model/releases.h"

namespace escrow::sim {
namespace {

bool CameBefore(Releases::Part a, Releases::Part b) {
  return a.work == b.work ? a.rank < b.rank : a.work->arrived < b.work->first_executed;
}

}  // namespace

void Releases::OnArrived(const Work& work) {
  for (Part part{&work}; part.rank < std::ssize(work.messages); ++part.rank) {
    const v1::Message& message = part.message();
    if (message.has_event()) events_[{message.topic(), message.event().id()}].push_back(part);
  }
}

std::vector<Releases::Part> Releases::TwinsOf(Part part) const {
  if (!part.message().has_event()) return {};
  std::vector<Part> twins = events_.at({part.message().topic(), part.message().event().id()});
  std::erase_if(twins,
                [&](Part twin) { return twin == part || twin.work->commit_asked == kNotYet; });
  return twins;
}

void Releases::OnPlaced(Part part, const v1::Placement& placement) {
  if (world_.has_failed() || part.work->may_repeat) return;
  const v1::Message& message = part.message();
  if (placement.held()) {
    world_.Count(message.deliver_at_ms() > 0 ? "delayed message" : "message held back by its key");
    world_.Require(message.deliver_at_ms() > 0 || !message.ordering_key().empty(),
                   "promise 2: ", part.work->name, " is held for no reason");
  }
  if (!placement.duplicate()) return void(kept_.insert(part));
  world_.Count("duplicate event");
  world_.Require(!TwinsOf(part).empty() && !part.is_released() && !kept_.contains(part),
                 part.work->name, " is wrongly called a duplicate");
  dropped_.insert(part);
}

void Releases::OnRecalled(const Work& work) {
  world_.Count("recall");
  world_.Require(!Part{&work}.is_released(), work.name, " was recalled after its release");
  dropped_.insert({&work});
}

void Releases::OnReleased(Part part) {
  if (part.work->may_repeat) return;
  world_.Require(!dropped_.contains(part), part.work->name,
                 " was released though it had been dropped");
  const auto may_be_forgotten = [&](const Work& work) {
    return work.MayBeForgotten(world_) || world_.clock_travel() - *work.decidable_since >=
                                              world_.scenario.broker.core.dedup_window;
  };
  for (const Part twin : TwinsOf(part)) {
    world_.Require(
        !twin.is_released() || may_be_forgotten(*twin.work) || may_be_forgotten(*part.work),
        "the twins ", twin.work->name, " and ", part.work->name, " were both released");
  }
  RequireInOrder(part);
}

void Releases::RequireInOrder(Part part) {
  const v1::Message& message = part.message();
  if (message.ordering_key().empty() || message.deliver_at_ms() > 0) return;
  std::vector<Part>& line = released_in_order_[{message.topic(), message.ordering_key()}];
  for (const Part other : line) {
    const auto [first, second] =
        other.offset() < part.offset() ? std::pair(other, part) : std::pair(part, other);
    world_.Require(other.work->may_repeat || !CameBefore(second, first), first.work->name,
                   " overtook ", second.work->name, " with its ordering key");
  }
  line.push_back(part);
}

bool Releases::MayBeDropped(Part part) const {
  return (part.rank == 0 && may_be_recalled_.contains(part.work->name) &&
          part.message().deliver_at_ms() > 0) ||
         (!kept_.contains(part) && !TwinsOf(part).empty());
}

}  // namespace escrow::sim
