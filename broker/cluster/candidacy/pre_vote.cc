#include "broker/cluster/candidacy/pre_vote.h"

#include "broker/cluster/candidacy/log_comparison.h"
#include "storage/log/segment.h"

namespace escrow::cluster {
namespace {

constexpr core::Millis kProbePeriod(250);
constexpr core::Millis kWaitForStalledLeader(500);

}  // namespace

void PreVote::Step(const peers::Roster& roster) {
  const core::Deadline now = context_.awake;
  for (const peers::Roster::Member& member : roster.members()) {
    if (member.name() == context_.options.name) continue;
    Peer& peer = peers_[member.name()];
    const core::Millis patience =
        peer.link == LinkId::kNone ? kProbePeriod : context_.options.replica_timeout;
    if (peer.probed_at && now - *peer.probed_at < patience) continue;
    OnAnswer(peer.link, nullptr);
    Probe(roster, member, peer);
  }
  could_serve_since_ =
      CouldServe(roster) ? std::optional(could_serve_since_.value_or(now)) : std::nullopt;
}

void PreVote::Probe(const peers::Roster& roster, const peers::Roster::Member& member, Peer& peer) {
  peer.link = context_.links.Dial(member.address());
  peer.probed_at = context_.awake;
  peers::PeerMessage message;
  peers::Greeting& greeting = *message.mutable_greeting();
  greeting.set_cluster_id(roster.cluster_id());
  greeting.set_log_id(roster.log_id());
  greeting.set_format(storage::kFormatVersion);
  greeting.set_from(context_.options.name);
  greeting.set_to(member.name());
  greeting.set_probe(true);
  context_.links.Send(peer.link, std::move(message));
}

void PreVote::OnAnswer(LinkId link, const peers::PeerMessage* answer) {
  if (link == LinkId::kNone) return;
  for (auto& [name, peer] : peers_) {
    if (peer.link != link) continue;
    peer.answer = answer != nullptr ? std::optional(answer->position()) : std::nullopt;
    context_.links.Close(std::exchange(peer.link, LinkId::kNone));
  }
}

void PreVote::Stop() {
  for (const auto& [name, peer] : std::exchange(peers_, {})) {
    if (peer.link != LinkId::kNone) context_.links.Close(peer.link);
  }
  could_serve_since_.reset();
}

bool PreVote::CouldServe(const peers::Roster& roster) const {
  const std::string& self = context_.options.name;
  Positions heard = {{self, context_.PositionIn(roster.log_id())}};
  for (const auto& [name, peer] : peers_) {
    if (peer.answer && FindMember(roster, name) != nullptr) heard[name] = *peer.answer;
  }
  return heard.size() >= context_.options.min_in_sync &&
         CompareLogs(self, heard, InSyncOf(roster), context_.identity.has_lost_end()).is_current();
}

bool PreVote::has_passed() const {
  return could_serve_since_ && context_.awake - *could_serve_since_ >= kWaitForStalledLeader;
}

}  // namespace escrow::cluster
