#include "broker/cluster/forwarding/forwarded_sessions.h"

#include "broker/cluster/forwarding/leader_forwarder.h"

namespace escrow::cluster {

ForwardedSessions::~ForwardedSessions() {
  while (!by_remote_id_.empty()) Close(by_remote_id_.begin()->second, /*drop=*/true);
}

void ForwardedSessions::OnForward(peers::Forward& forward) {
  for (peers::Forward::Session& entry : *forward.mutable_sessions()) Take(entry);
}

void ForwardedSessions::Take(peers::Forward::Session& entry) {
  const core::Principal principal =
      entry.has_principal() ? std::make_shared<const v1::Principal>(entry.principal()) : nullptr;
  if (entry.has_address()) {
    const SessionId session = by_remote_id_[entry.id()] = router_.NewForwardedId();
    remote_ids_[session] = entry.id();
    router_.Open(session, *this, entry.address(), principal);
  }
  const auto known = by_remote_id_.find(entry.id());
  const SessionId session = known == by_remote_id_.end() ? SessionId{} : known->second;
  if (entry.command_bytes() > 0) {
    auto& unreported = unreported_[entry.id()];
    unreported = {session, unreported.second + entry.command_bytes()};
  }
  // It has been severed, which the follower had not heard yet.
  if (session == SessionId{}) return;

  if (principal != nullptr && !entry.has_address()) router_.ChangePrincipal(session, principal);
  router_.Sent(session, entry.sent_bytes());
  for (v1::Command& command : *entry.mutable_commands()) router_.Execute(session, command);
  if (entry.end_input()) router_.EndInput(session);
  if (entry.ending() != peers::Forward::Session::NONE)
    Close(session, entry.ending() == peers::Forward::Session::DROPPED);
}

void ForwardedSessions::Close(SessionId session, bool drop) {
  by_remote_id_.erase(remote_ids_.extract(session).mapped());
  router_.Close(session, drop);
}

peers::Return::Effect& ForwardedSessions::AddEffect(SessionId session) {
  peers::Return::Effect& effect = *message_.mutable_returned()->add_effects();
  effect.set_session(remote_ids_.at(session));
  return effect;
}

void ForwardedSessions::Deliver(Effect&& effect) {
  peers::Return::Effect& added = AddEffect(effect.session);
  added.set_charged_bytes(effect.charged_bytes);
  if (auto* check = std::get_if<v1::Check>(&effect.message)) {
    added.mutable_check()->Swap(check);
  } else {
    added.mutable_reply()->Swap(&std::get<v1::Reply>(effect.message));
  }
}

void ForwardedSessions::Sever(SessionId session, const std::string& reason) {
  AddEffect(session).set_severed(reason);
  Close(session, /*drop=*/true);
}

void ForwardedSessions::Flush(bool heartbeat) {
  absl::erase_if(unreported_, [&](const auto& unreported) {
    const auto& [session, bytes] = unreported.second;
    if (router_.HasWaitingCommands(session)) return false;
    (*message_.mutable_returned()->mutable_taken_bytes())[unreported.first] += bytes;
    credit_ += bytes;
    return true;
  });
  if (!message_.has_returned() ||
      (message_.returned().effects().empty() && !heartbeat && credit_ < kCreditWorthAMessage))
    return;
  links_.Send(link_, std::exchange(message_, {}));
  credit_ = 0;
}

}  // namespace escrow::cluster
