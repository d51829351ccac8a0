#include "broker/cluster/founding/roll_call.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "broker/cluster/founding/lineage.h"
#include "storage/log/segment.h"

namespace escrow::cluster {
namespace {

using core::kAccepted;
using core::Refusal;
using core::Refuse;
using Entries = std::vector<const Entry*>;

constexpr int kMaxEntries = 2 * kMaxMembers;
constexpr int kMaxLeftOut = 4 * kMaxMembers;

const std::string& NameOf(const Entry& entry) { return entry.member().name(); }
const peers::Lineage& LineageOf(const Entry& entry) { return entry.identity().roster().lineage(); }
bool WasMember(const Entry& entry) { return HasBeenMember(entry.identity()); }
bool HasSomethingToTell(const Entry& entry) { return entry.has_data() || WasMember(entry); }

Entries Select(const peers::RollCall& call, const auto& is_wanted) {
  Entries selected;
  for (const Entry& entry : call.entries()) {
    if (is_wanted(entry)) selected.push_back(&entry);
  }
  return selected;
}

Names NamesOf(const Entries& entries) {
  Names names;
  for (const Entry* entry : entries) names.insert(NameOf(*entry));
  return names;
}

// Such as "node a" or "nodes a, b".
std::string Listed(const Names& names) {
  return absl::StrCat(names.size() == 1 ? "node " : "nodes ", absl::StrJoin(names, ", "));
}

// The former members whose logs are compared.
Entries Participants(const peers::RollCall& call) {
  return Select(call, [&](const Entry& entry) {
    return WasMember(entry) && std::ranges::count(call.without(), NameOf(entry)) == 0;
  });
}

// Those that remember a roster of which no node knows a successor.
Entries Latest(const peers::RollCall& call) {
  return Select(call, [&](const Entry& entry) {
    return std::ranges::none_of(call.entries(), [&](const Entry& other) {
      return other.identity().cluster_id() == entry.identity().cluster_id() &&
             LineageOf(other).serial() > LineageOf(entry).serial() &&
             Descends(LineageOf(other), LineageOf(entry));
    });
  });
}

// The members of the latest rosters.
Names Remembered(const peers::RollCall& call) {
  Names names;
  for (const Entry* entry : Latest(call)) {
    const auto& members = entry->identity().roster().members();
    names.insert(members.begin(), members.end());
  }
  return names;
}

bool AreForked(const Entry& one, const Entry& other) {
  return one.identity().cluster_id() == other.identity().cluster_id() &&
         DifferAt(LineageOf(one), LineageOf(other),
                  std::min(one.identity().written_under(), other.identity().written_under()));
}

// Of the participants, those that disagree with the first that any disagrees with, and the rest.
std::optional<std::pair<Names, Names>> FindSplit(const peers::RollCall& call,
                                                 const auto& disagree) {
  const Entries all = Participants(call);
  for (const Entry* one : all) {
    std::pair<Names, Names> sides;
    for (const Entry* other : all)
      (disagree(*one, *other) ? sides.second : sides.first).insert(NameOf(*other));
    if (!sides.second.empty()) return sides;
  }
  return std::nullopt;
}

Refusal CheckOneHistory(const peers::RollCall& call) {
  const auto are_strangers = [](const Entry& one, const Entry& other) {
    return one.identity().cluster_id() != other.identity().cluster_id();
  };
  if (const auto sides = FindSplit(call, are_strangers)) {
    return Refuse(v1::Error::CONFLICT, Listed(sides->first), " and ", Listed(sides->second),
                  " have belonged to different clusters; check their --cluster, or name those that "
                  "do not belong here with --without");
  }
  if (const auto sides = FindSplit(call, AreForked)) {
    return Refuse(v1::Error::CONFLICT, Listed(sides->first), " and ", Listed(sides->second),
                  " have had different leaders since etcd was restored, so each side may hold "
                  "confirmed work that the other lacks; name one side with --without, which leaves "
                  "its disks as they are");
  }
  return kAccepted;
}

// An empty disk proves nothing about what the node had, unless no node has anything.
Refusal CheckAllPresent(const peers::RollCall& call, std::size_t min_in_sync) {
  const Entries participants = Participants(call);
  const bool has_data = std::ranges::any_of(participants, &Entry::has_data);
  Names missing = Remembered(call);
  const bool is_remembered = !missing.empty();
  for (const std::string& name : call.without()) missing.erase(name);
  for (const Entry* entry : participants) {
    if (entry->has_data() || !has_data) missing.erase(NameOf(*entry));
  }
  if (!missing.empty()) {
    return Refuse(v1::Error::INCOMPLETE, "no log has been reported by ", Listed(missing),
                  ", which may have had confirmed work that the others lack; start what is down, "
                  "and name with --without what is gone for good or has lost its disk");
  }
  // A disk that an earlier release has left does not say who the members were.
  if (participants.size() < (is_remembered ? 1 : min_in_sync)) {
    return Refuse(v1::Error::INCOMPLETE,
                  "too few of the cluster's nodes have reported to recover it; start them all");
  }
  return kAccepted;
}

Refusal CheckAllHalted(const peers::RollCall& call) {
  Entries running = Participants(call);
  std::erase_if(running, [](const Entry* entry) { return entry->halted(); });
  if (running.empty()) return kAccepted;
  return Refuse(v1::Error::INCOMPLETE, "the recovery waits for ", Listed(NamesOf(running)),
                "; start what is down, and name with --without what is gone for good");
}

// The latest come last, and are kept.
void SetLeftOut(const peers::RollCall& call, peers::Roster& roster) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    std::erase(names, name);
    if (FindMember(roster, name) == nullptr) names.push_back(name);
  };
  for (const Entry* entry : Latest(call))
    std::ranges::for_each(entry->identity().roster().left_out(), add);
  std::ranges::for_each(call.without(), add);
  roster.mutable_left_out()->Assign(
      names.end() - std::min<std::ptrdiff_t>(std::ssize(names), kMaxLeftOut), names.end());
}

peers::Roster RosterOn(const Entry& entry, std::uint64_t cluster_id) {
  peers::Roster roster;
  roster.set_cluster_id(cluster_id);
  roster.set_log_id(entry.log_id());
  roster.set_format(storage::kFormatVersion);
  roster.set_epoch(std::max(entry.last().epoch(), entry.identity().promised()));
  roster.add_in_sync(NameOf(entry));
  PutMember(roster, entry.member());
  return roster;
}

}  // namespace

bool IsRecorded(const peers::RollCall& call, const Entry& entry) {
  const auto found = std::ranges::find(call.entries(), NameOf(entry), NameOf);
  if (found == call.entries().end()) return !HasSomethingToTell(entry);
  return google::protobuf::util::MessageDifferencer::Equals(*found, entry);
}

bool Record(peers::RollCall& call, const Entry& entry) {
  if (IsRecorded(call, entry)) return false;
  auto& entries = *call.mutable_entries();
  const auto found = std::ranges::find(call.entries(), NameOf(entry), NameOf);
  if (found != call.entries().end()) {
    entries.erase(found);
  } else if (entries.size() >= kMaxEntries) {
    return false;
  }
  if (HasSomethingToTell(entry)) *entries.Add() = entry;
  return true;
}

bool HasMembers(const peers::RollCall& call) {
  return call.recovery() != 0 || std::ranges::any_of(call.entries(), WasMember);
}

bool HasForked(const peers::RollCall& call) { return FindSplit(call, AreForked).has_value(); }

Refusal Found(const peers::RollCall& call, const Entry& asked, std::uint64_t cluster_id,
              peers::Roster& roster) {
  if (HasMembers(call) || WasMember(asked)) {
    return Refuse(v1::Error::CONFLICT,
                  "there has been a cluster of this name, whose roster etcd has lost; run "
                  "`escrowctl cluster recover` to go on with it");
  }
  const Entries with_data = Select(call, [](const Entry& entry) { return entry.has_data(); });
  if (with_data.size() > 1) {
    return Refuse(v1::Error::CONFLICT, Listed(NamesOf(with_data)),
                  " each bring data, and a cluster has one log; start all but one of them with an "
                  "empty directory");
  }
  roster = RosterOn(with_data.empty() ? asked : *with_data.front(), cluster_id);
  return kAccepted;
}

Refusal BeginRecovery(const Names& without, std::size_t min_in_sync, peers::RollCall& call) {
  if (!HasMembers(call)) {
    return Refuse(v1::Error::INCOMPLETE,
                  "no node that has reported has belonged to a cluster; start those that have, or "
                  "found a new one with `escrowctl cluster init`");
  }
  Names known = Remembered(call);
  std::uint64_t recoveries = 0;
  for (const Entry& entry : call.entries()) {
    known.insert(NameOf(entry));
    recoveries = std::max(recoveries, RecoveriesOf(LineageOf(entry)));
  }
  for (const std::string& name : without) {
    if (known.contains(name)) continue;
    return Refuse(v1::Error::INVALID_ARGUMENT, "the cluster has no node ", core::Quote(name),
                  "; it has ", Listed(known));
  }
  peers::RollCall begun = call;
  begun.mutable_without()->Assign(without.begin(), without.end());
  ESCROW_RETURN_IF_REFUSED(CheckOneHistory(begun));
  ESCROW_RETURN_IF_REFUSED(CheckAllPresent(begun, min_in_sync));
  begun.set_recovery(recoveries + 1);
  call = std::move(begun);
  return kAccepted;
}

Refusal FindObstacle(const peers::RollCall& call, std::size_t min_in_sync) {
  ESCROW_RETURN_IF_REFUSED(CheckOneHistory(call));
  ESCROW_RETURN_IF_REFUSED(CheckAllPresent(call, min_in_sync));
  return call.recovery() != 0 ? CheckAllHalted(call) : kAccepted;
}

// Whatever was committed is on a node that was in sync then, and so in the highest log of all.
std::optional<peers::Roster> EndRecovery(const peers::RollCall& call, std::size_t min_in_sync) {
  if (call.recovery() == 0 || FindObstacle(call, min_in_sync)) return std::nullopt;
  const Entries participants = Participants(call);
  const auto height = [](const Entry* entry) { return HeightOf(entry->last()); };
  const Entry* best = *std::ranges::max_element(participants, {}, height);
  peers::Roster roster = RosterOn(*best, best->identity().cluster_id());
  Names in_sync;
  for (const Entry* entry : participants) {
    PutMember(roster, entry->member());
    if (height(entry) == height(best) && entry->log_id() == best->log_id())
      in_sync.insert(NameOf(*entry));
  }
  SetInSync(roster, in_sync);
  for (const Entry& entry : call.entries())
    roster.set_epoch(std::max(roster.epoch(), entry.identity().promised()));
  *roster.mutable_lineage() = LineageOfRecovery(call.recovery());
  SetLeftOut(call, roster);
  return roster;
}

}  // namespace escrow::cluster
