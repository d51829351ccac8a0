// Finding out whether this node could serve if it were elected, without raising the epoch.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "broker/cluster/node_context.h"
#include "broker/cluster/roster.h"

namespace escrow::cluster {

// It probes the other nodes again and again. They promise nothing, so no safety rule rests on it.
class PreVote {
 public:
  explicit PreVote(NodeContext& context) : context_(context) {}

  void Step(const peers::Roster& roster);
  // Forgets all answers. The next step starts anew.
  void Stop();
  // The message that has come on a link, or null if that has closed. Ignores links of others.
  void OnAnswer(LinkId link, const peers::PeerMessage* answer);

  // It reaches enough nodes and would pass the comparison of logs, and has for long enough that a
  // stalled leader who reaches them too would have carried on.
  bool has_passed() const;

 private:
  struct Peer {
    LinkId link = LinkId::kNone;
    std::optional<core::Deadline> probed_at;
    // Of the last probe that has ended.
    std::optional<peers::Position> answer;
  };

  void Probe(const peers::Roster& roster, const peers::Roster::Member& member, Peer& peer);
  bool CouldServe(const peers::Roster& roster) const;

  NodeContext& context_;
  std::map<std::string, Peer> peers_;
  std::optional<core::Deadline> could_serve_since_;
};

}  // namespace escrow::cluster
