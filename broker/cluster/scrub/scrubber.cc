#include "broker/cluster/scrub/scrubber.h"

#include <glog/logging.h>

#include <algorithm>

#include "storage/mend/mend.h"

namespace escrow::cluster {
namespace {

constexpr core::Millis kStepPeriod(20);

}  // namespace

void Scrubber::OnMessage(LinkId link, peers::PeerMessage& message) {
  if (message.has_fetch()) {
    neighbours_[link].request = message.fetch();
  } else if (message.has_fetched()) {
    mender_.OnFetched(link, *message.mutable_fetched());
  } else if (message.has_health()) {
    const peers::Health& health = neighbours_[link].health = message.health();
    is_leader_damaged_ = health.damaged_segments() > 0;
    // It deletes only below floors that the leader has stated before this one.
    lacks_head_ |=
        health.has_floor() && LogPosition{health.floor()} < context_.replica.log()->start();
  } else {
    return;
  }
  next_step_ = {};
}

bool Scrubber::IsDue() const {
  return !is_busy() &&
         (context_.now.steady >= next_step_ || context_.replica.log()->damage_reports().has_new());
}

void Scrubber::Step(const Copies& copies) {
  Tell(copies);
  for (auto& [link, neighbour] : neighbours_) {
    if (neighbour.request && !is_busy()) Serve(link, *std::exchange(neighbour.request, {}));
  }
  if (!is_busy()) mender_.Step(copies);
  if (!is_busy()) patrol_.Step(copies.term);
  next_step_ = is_busy() ? core::Deadline{} : context_.now.steady + kStepPeriod;
}

void Scrubber::Tell(const Copies& copies) {
  peers::PeerMessage message;
  peers::Health& health = *message.mutable_health();
  health.set_damaged_segments(mender_.damaged_segments());
  health.set_mended_segments(mender_.mended_segments());
  if (copies.floor) health.set_floor(ToInteger(*copies.floor));
  context_.health = {{context_.options.name, health}};
  const std::string news = health.SerializeAsString();
  // A follower's first word may come before the leader counts it as matched.
  std::erase_if(neighbours_, [&](const auto& entry) {
    const bool is_listed = std::ranges::count(copies.peers, entry.first, &Copies::Peer::link) > 0;
    const bool awaits_match =
        entry.second.name.empty() &&
        std::ranges::count(copies.peers, LinkId::kNone, &Copies::Peer::link) > 0;
    return !is_listed && !awaits_match;
  });
  for (const Copies::Peer& peer : copies.peers) {
    if (peer.link == LinkId::kNone) continue;
    Neighbour& neighbour = neighbours_[peer.link];
    neighbour.name = peer.name;
    context_.health[peer.name] = neighbour.health;
    if (std::exchange(neighbour.told, news) != news) context_.links.Send(peer.link, message);
  }
}

void Scrubber::Serve(LinkId link, const peers::Fetch& request) {
  is_serving_ = true;
  const LogPosition from{request.position()};
  context_.jobs.Run(
      runtime::Lane::kColdRead, 0,
      [log = context_.replica.log(), from, bytes = request.bytes()] {
        return storage::ReadForPeer(*log, from, bytes);
      },
      [this, link, from, id = request.id()](absl::StatusOr<storage::Excerpt> excerpt) {
        is_serving_ = false;
        peers::PeerMessage message;
        peers::Fetched& answer = *message.mutable_fetched();
        answer.set_id(id);
        if (excerpt.ok()) {
          if (excerpt->is_damaged) mender_.Suspect(from);
          answer.set_salt(excerpt->copy.salt);
          answer.set_bytes(std::move(excerpt->copy.bytes));
          answer.set_start(ToInteger(context_.replica.log()->start()));
        } else {
          answer.set_failed(true);
        }
        context_.links.Send(link, std::move(message));
      });
}

Scrubber::Remedy Scrubber::TakeRemedy() {
  Remedy remedy{.copy_anew = std::exchange(lacks_head_, false)};
  if (const std::optional<Mender::DeadEnd> dead_end = mender_.TakeDeadEnd()) {
    // Its segments need not end where the leader's do.
    const auto next = context_.replica.log()->SegmentAfter(dead_end->damage);
    if (next && next->base <= dead_end->leaders_start) {
      remedy.give_up_before = dead_end->leaders_start;
    } else {
      remedy.copy_anew = true;
    }
  }
  // This copy may have the only whole bytes of what the leader has yet to mend.
  remedy.copy_anew &= !is_leader_damaged_;
  return remedy;
}

}  // namespace escrow::cluster
