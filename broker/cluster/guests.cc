#include "broker/cluster/guests.h"

#include "broker/cluster/uplink.h"

namespace escrow::cluster {

Guests::~Guests() {
  while (!by_far_id_.empty()) Close(by_far_id_.begin()->second, /*drop=*/true);
}

void Guests::OnForward(peers::Forward& forward) {
  for (peers::Forward::Session& entry : *forward.mutable_sessions()) Take(entry);
}

void Guests::Take(peers::Forward::Session& entry) {
  const core::Principal principal =
      entry.has_principal() ? std::make_shared<const v1::Principal>(entry.principal()) : nullptr;
  if (entry.has_address()) {
    const SessionId session = by_far_id_[entry.id()] = router_.NewGuestId();
    far_ids_[session] = entry.id();
    router_.Open(session, *this, entry.address(), principal);
  }
  const auto known = by_far_id_.find(entry.id());
  const SessionId session = known == by_far_id_.end() ? SessionId{} : known->second;
  if (entry.command_bytes() > 0) {
    auto& untold = untold_[entry.id()];
    untold = {session, untold.second + entry.command_bytes()};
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

void Guests::Close(SessionId session, bool drop) {
  by_far_id_.erase(far_ids_.extract(session).mapped());
  router_.Close(session, drop);
}

peers::Return::Effect& Guests::AddEffect(SessionId session) {
  peers::Return::Effect& effect = *note_.mutable_returned()->add_effects();
  effect.set_session(far_ids_.at(session));
  return effect;
}

void Guests::Deliver(Effect&& effect) {
  peers::Return::Effect& added = AddEffect(effect.session);
  added.set_charged_bytes(effect.charged_bytes);
  if (auto* check = std::get_if<v1::Check>(&effect.message)) {
    added.mutable_check()->Swap(check);
  } else {
    added.mutable_reply()->Swap(&std::get<v1::Reply>(effect.message));
  }
}

void Guests::Sever(SessionId session, const std::string& reason) {
  AddEffect(session).set_severed(reason);
  Close(session, /*drop=*/true);
}

void Guests::Flush(bool beat) {
  absl::erase_if(untold_, [&](const auto& untold) {
    const auto& [session, bytes] = untold.second;
    if (router_.HasWaitingCommands(session)) return false;
    (*note_.mutable_returned()->mutable_taken_bytes())[untold.first] += bytes;
    credit_ += bytes;
    return true;
  });
  if (!note_.has_returned() ||
      (note_.returned().effects().empty() && !beat && credit_ < kCreditWorthANote))
    return;
  links_.Send(link_, std::exchange(note_, {}));
  credit_ = 0;
}

}  // namespace escrow::cluster
