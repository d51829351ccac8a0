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
    std::optional<Audit>& audit = neighbours_[link].audit;
    audit && audit->is_asking() ? audit->OnFetched(*message.mutable_fetched())
                                : mender_.OnFetched(link, *message.mutable_fetched());
  } else if (message.has_health()) {
    Neighbour& neighbour = neighbours_[link];
    const peers::Health& health = neighbour.health = message.health();
    // It deletes only below floors that the leader has stated before this one.
    neighbour.has_longer_head =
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

Scrubber::Remedy Scrubber::Step(const Copies& copies) {
  Tell(copies);
  bool is_audit_asking = false;
  for (auto& [link, neighbour] : neighbours_) {
    is_audit_asking |= neighbour.audit && neighbour.audit->is_asking();
    if (neighbour.request && !is_busy()) Serve(link, *std::exchange(neighbour.request, {}));
  }
  if (!is_busy() && !is_audit_asking) mender_.Step(copies);
  if (!is_busy()) patrol_.Step(copies.term);
  next_step_ = is_busy() ? core::Deadline{} : context_.now.steady + kStepPeriod;
  return FindRemedy(copies);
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

Scrubber::Remedy Scrubber::FindRemedy(const Copies& copies) {
  const std::optional<Mender::DeadEnd> dead_end = mender_.TakeDeadEnd();
  if (copies.leads()) return {};
  const Copies::Peer& peer = copies.peers.front();
  Neighbour& leader = neighbours_[peer.link];
  Remedy remedy;
  if (dead_end) {
    // Its segments need not end where the leader's do.
    const auto next = context_.replica.log()->SegmentAfter(dead_end->damage);
    leader.has_left_dead_end = !next || next->base > dead_end->leaders_start;
    if (!leader.has_left_dead_end) remedy.give_up_before = dead_end->leaders_start;
  }
  if (!leader.has_longer_head && !leader.has_left_dead_end) {
    leader.audit.reset();
    return remedy;
  }
  if (!leader.audit) leader.audit.emplace(context_, peer.link, peer.shares_until);
  if (!mender_.is_asking()) leader.audit->Step();
  // This copy may have the only whole bytes of what the leader has yet to mend.
  remedy.copy_anew = leader.audit->has_passed() && leader.health.damaged_segments() == 0;
  return remedy;
}

}  // namespace escrow::cluster
