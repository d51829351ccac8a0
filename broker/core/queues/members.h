// The connected members of the consumer groups that read by queue. None of it is durable.
#pragma once

#include <map>
#include <set>
#include <string>

#include "broker/core/base/validation.h"
#include "broker/core/waits.h"

namespace escrow::core {

class GroupMembers {
 public:
  GroupMembers(const Moment& now, const Pressure& pressure, Sessions& sessions)
      : now_(now), pressure_(pressure), sessions_(sessions) {}

  Refusal Join(const v1::JoinGroupRequest& request, Call& call);

  void EndWaits(SessionId session, std::optional<std::uint64_t> request_id = std::nullopt);
  void EndAllWaits();
  // The session leaves the groups that it may not consume for; with `all`, every one.
  void Expel(SessionId session, bool all);

  void Tick();
  Deadline NextDeadline() const { return waits_.NextTimeout(); }

 private:
  struct Group {
    // A client that has reconnected may be there on two sessions.
    std::map<std::string, std::set<SessionId>> members;
    std::set<Ticket> waiting;
    v1::JoinGroupResponse list;
  };
  struct Membership {
    SessionId session{};
    std::string group;
    std::string client_id;

    auto operator<=>(const Membership&) const = default;
  };

  Refusal Add(Membership membership);
  void Remove(const Membership& membership);
  // Tells those who wait if the members have changed, and forgets a group that nobody uses.
  void Update(const std::string& name);
  void Finish(Ticket ticket);
  Refusal CheckRoomFor(const v1::JoinGroupResponse& list, SessionId session) const;

  const Moment& now_;
  const Pressure& pressure_;
  Sessions& sessions_;

  std::map<std::string, Group> groups_;
  std::set<Membership> memberships_;
  // Each for the group of that name.
  Waits<std::string> waits_;
};

}  // namespace escrow::core
