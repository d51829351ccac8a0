#include "broker/cluster/roster.h"

#include <algorithm>

namespace escrow::cluster {
namespace {

using core::kAccepted;
using core::Refusal;
using core::Refuse;
using Member = peers::Roster::Member;

Refusal CheckMember(const peers::Roster& roster, const std::string& name) {
  if (FindMember(roster, name) != nullptr) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, "the cluster has no node ", core::Quote(name),
                "; see `escrowctl cluster status`");
}

void EraseMember(peers::Roster& roster, const std::string& name) {
  auto& members = *roster.mutable_members();
  members.erase(std::remove_if(members.begin(), members.end(),
                               [&](const Member& each) { return each.name() == name; }),
                members.end());
}

Refusal Transfer(const std::string& to, peers::Roster& roster) {
  ESCROW_RETURN_IF_REFUSED(CheckMember(roster, to));
  if (!InSyncOf(roster).contains(to)) {
    return Refuse(v1::Error::INCOMPLETE, "node ", to,
                  " is not in sync, so it cannot lead; wait until it is");
  }
  roster.set_successor(to);
  return kAccepted;
}

Refusal Remove(const v1::RemoveNodeRequest& request, ClusterState now, peers::Roster& roster) {
  const std::string& name = request.name();
  ESCROW_RETURN_IF_REFUSED(CheckMember(roster, name));
  if (now.has_leader && roster.leader() == name) {
    return Refuse(v1::Error::IN_USE, "node ", name,
                  " leads; transfer that to another node, and stop it first");
  }
  Names in_sync = InSyncOf(roster);
  if (in_sync.erase(name) > 0) {
    if (in_sync.empty()) {
      return Refuse(
          v1::Error::IN_USE, "node ", name,
          " is the only one in sync, so no other is known to have all that was confirmed");
    }
    if (!request.force() && (!now.serves || in_sync.size() < now.min_in_sync)) {
      return Refuse(v1::Error::IN_USE, "node ", name,
                    " is in sync, and the others cannot vouch for each other without it; "
                    "start it, or add a node first, or give --force if you know that their disks "
                    "are as they left them");
    }
  }
  SetInSync(roster, in_sync);
  EraseMember(roster, name);
  if (roster.successor() == name) roster.clear_successor();
  // It has joined since, so the next recovery must not take its log for the one that was left out.
  auto& left_out = *roster.mutable_left_out();
  left_out.erase(std::remove(left_out.begin(), left_out.end(), name), left_out.end());
  return kAccepted;
}

}  // namespace

Names InSyncOf(const peers::Roster& roster) {
  return {roster.in_sync().begin(), roster.in_sync().end()};
}

void SetInSync(peers::Roster& roster, const Names& names) {
  roster.mutable_in_sync()->Assign(names.begin(), names.end());
}

const Member* FindMember(const peers::Roster& roster, const std::string& name) {
  const auto found = std::ranges::find(roster.members(), name, &Member::name);
  return found == roster.members().end() ? nullptr : &*found;
}

void PutMember(peers::Roster& roster, const Member& member) {
  EraseMember(roster, member.name());
  *roster.add_members() = member;
  std::sort(roster.mutable_members()->begin(), roster.mutable_members()->end(),
            [](const Member& a, const Member& b) { return a.name() < b.name(); });
}

Refusal Edit(const v1::Command& command, ClusterState now, peers::Roster& roster) {
  return command.has_remove_node() ? Remove(command.remove_node(), now, roster)
                                   : Transfer(command.transfer_leadership().to(), roster);
}

v1::GetClusterResponse Describe(const peers::Roster& roster) {
  v1::GetClusterResponse described;
  described.set_epoch(roster.epoch());
  described.set_successor(roster.successor());
  const Names in_sync = InSyncOf(roster);
  for (const Member& member : roster.members()) {
    v1::NodeInfo& node = *described.add_nodes();
    node.set_name(member.name());
    node.set_address(member.address());
    node.set_in_sync(in_sync.contains(member.name()));
  }
  return described;
}

}  // namespace escrow::cluster
