#include "broker/core/queues/members.h"

#include "absl/strings/str_join.h"

namespace escrow::core {

namespace {

void ListMembers(const std::map<std::string, std::set<SessionId>>& members,
                 v1::JoinGroupResponse& list) {
  list.Clear();
  for (const auto& [client_id, sessions] : members) list.add_client_ids(client_id);
  list.set_version(Raw(HashOrderingKey("\n" + absl::StrJoin(list.client_ids(), "\n"))));
}

}  // namespace

Refusal GroupMembers::Join(const v1::JoinGroupRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", request.group()));
  ESCROW_RETURN_IF_REFUSED(
      ValidateLength("the client's id", request.client_id(), limits::kClientId));
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the wait", request.wait_ms(), limits::kPullWait));
  if (pressure_.draining) return Refuse(v1::Error::RETRY_LATER, "the broker is shutting down");
  if (request.wait_ms() > 0 && waits_.all().size() >= limits::kMembers) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", limits::kMembers,
                  " waits for a group's members");
  }

  if (request.leave()) {
    const auto group = groups_.find(request.group());
    if (group != groups_.end() && group->second.members.contains(request.client_id())) {
      const std::set<SessionId> sessions = group->second.members.at(request.client_id());
      for (const SessionId session : sessions)
        Remove({session, request.group(), request.client_id()});
    }
  } else if (!request.client_id().empty()) {
    ESCROW_RETURN_IF_REFUSED(Add({call.session, request.group(), request.client_id()}));
  }

  v1::JoinGroupResponse& response = *call.reply.mutable_join_group();
  const auto group = groups_.find(request.group());
  group != groups_.end() ? response.CopyFrom(group->second.list) : ListMembers({}, response);
  if (request.wait_ms() == 0 || request.known_version() != response.version())
    return CheckRoomFor(response, call.session);
  Group& watched = groups_[request.group()];
  watched.list = response;
  watched.waiting.insert(
      waits_.Add(call, now_.steady + Millis(request.wait_ms()), request.group()));
  return kAccepted;
}

Refusal GroupMembers::Add(Membership membership) {
  if (memberships_.contains(membership)) return kAccepted;
  if (memberships_.size() >= limits::kMembers) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", limits::kMembers,
                  " members of consumer groups");
  }
  auto& members = groups_[membership.group].members;
  if (members.size() >= limits::kMembersPerGroup && !members.contains(membership.client_id)) {
    return Refuse(v1::Error::LIMIT_REACHED, "consumer group ", membership.group,
                  " is at its limit of ", limits::kMembersPerGroup, " members");
  }
  members[membership.client_id].insert(membership.session);
  Update(memberships_.insert(std::move(membership)).first->group);
  return kAccepted;
}

void GroupMembers::Remove(const Membership& membership) {
  auto& members = groups_.at(membership.group).members;
  members.at(membership.client_id).erase(membership.session);
  if (members.at(membership.client_id).empty()) members.erase(membership.client_id);
  memberships_.erase(membership);
  Update(membership.group);
}

void GroupMembers::Update(const std::string& name) {
  Group& group = groups_.at(name);
  const std::uint64_t before = group.list.version();
  ListMembers(group.members, group.list);
  if (group.members.empty() && group.waiting.empty()) return void(groups_.erase(name));
  if (group.list.version() == before) return;
  const std::set<Ticket> waiting = group.waiting;
  for (const Ticket ticket : waiting) Finish(ticket);
}

void GroupMembers::Finish(Ticket ticket) {
  const auto [session, request_id, name] = waits_.Take(ticket);
  Group& group = groups_.at(name);
  Call call = sessions_.StartCall(session, request_id);
  Refusal refusal = CheckRoomFor(group.list, session);
  if (!refusal) *call.reply.mutable_join_group() = group.list;
  sessions_.Answer(std::move(call), std::move(refusal));
  group.waiting.erase(ticket);
  if (group.members.empty() && group.waiting.empty()) groups_.erase(name);
}

// One change answers all who wait, so a client that reads nothing must not get a long list for each
// of its waits.
Refusal GroupMembers::CheckRoomFor(const v1::JoinGroupResponse& list, SessionId session) const {
  constexpr int kShortList = 4;
  if (list.client_ids_size() <= kShortList || sessions_.HasRoomForSmallReply(session))
    return kAccepted;
  return sessions_.CheckNotCongested(session);
}

void GroupMembers::EndWaits(SessionId session, std::optional<std::uint64_t> request_id) {
  for (const Ticket ticket : waits_.OfSession(session, request_id)) Finish(ticket);
}

void GroupMembers::EndAllWaits() {
  while (!waits_.all().empty()) Finish(waits_.all().begin()->first);
}

void GroupMembers::Expel(SessionId session, bool all) {
  const Rights rights(sessions_.Get(session).principal);
  for (auto next = memberships_.lower_bound({session});
       next != memberships_.end() && next->session == session;) {
    const Membership membership = *next++;
    if (all || !rights.Cover(v1::Grant::CONSUME, "", membership.group)) Remove(membership);
  }
}

void GroupMembers::Tick() {
  while (NextDeadline() <= now_.steady) Finish(waits_.timeouts().begin()->second);
}

}  // namespace escrow::core
