#include "broker/cluster/forwarding/leader_forwarder.h"

namespace escrow::cluster {
namespace {

using runtime::SessionId;

// How much may wait at the leader. One stuck client cannot take it all.
constexpr std::size_t kUntakenPerSession = 2 * kMiB;
constexpr std::size_t kUntakenPerLink = 16 * kMiB;

}  // namespace

peers::Forward::Session& LeaderForwarder::EntryOf(SessionId session) {
  peers::Forward::Session*& entry = entries_[session];
  if (entry == nullptr) {
    entry = message_.mutable_forward()->add_sessions();
    entry->set_id(core::Raw(session));
  }
  return *entry;
}

void LeaderForwarder::OpenSession(SessionId session, std::string address,
                                  core::Principal principal) {
  untaken_[session] = 0;
  peers::Forward::Session& entry = EntryOf(session);
  entry.set_address(std::move(address));
  if (principal != nullptr) *entry.mutable_principal() = *principal;
}

void LeaderForwarder::ChangePrincipal(SessionId session, core::Principal principal) {
  // A new entry, so that the commands before it keep the rights that they came with.
  entries_.erase(session);
  if (principal != nullptr) *EntryOf(session).mutable_principal() = *principal;
  is_urgent_ = true;
}

bool LeaderForwarder::HasRoom(SessionId session) {
  return untaken_bytes_ < kUntakenPerLink && untaken_.at(session) < kUntakenPerSession;
}

void LeaderForwarder::Execute(SessionId session, v1::Command& command) {
  const std::size_t bytes = command.SpaceUsedLong();
  untaken_.at(session) += bytes;
  untaken_bytes_ += bytes;
  peers::Forward::Session& entry = EntryOf(session);
  entry.set_command_bytes(entry.command_bytes() + bytes);
  *entry.add_commands() = std::move(command);
  is_urgent_ = true;
}

void LeaderForwarder::Sent(SessionId session, std::size_t charged_bytes) {
  peers::Forward::Session& entry = EntryOf(session);
  entry.set_sent_bytes(entry.sent_bytes() + charged_bytes);
  credit_ += charged_bytes;
}

void LeaderForwarder::EndInput(SessionId session) {
  EntryOf(session).set_end_input(true);
  is_urgent_ = true;
}

void LeaderForwarder::End(SessionId session, peers::Forward::Session::Ending ending) {
  untaken_.erase(session);
  EntryOf(session).set_ending(ending);
  is_urgent_ = true;
}

void LeaderForwarder::OnReturn(peers::Return& returned) {
  for (const auto& [session, bytes] : returned.taken_bytes()) {
    untaken_bytes_ -= bytes;
    if (const auto open = untaken_.find(SessionId{session}); open != untaken_.end())
      open->second -= bytes;
  }
  for (peers::Return::Effect& each : *returned.mutable_effects()) {
    runtime::Effect effect{.session = SessionId{each.session()},
                           .charged_bytes = each.charged_bytes()};
    if (each.has_severed()) {
      sink_.Sever(effect.session, each.severed());
      continue;
    }
    if (each.has_check()) {
      effect.message = std::move(*each.mutable_check());
    } else {
      effect.message = std::move(*each.mutable_reply());
    }
    sink_.Deliver(std::move(effect));
  }
}

void LeaderForwarder::Flush(bool heartbeat) {
  if (!message_.has_forward() || !(is_urgent_ || heartbeat || credit_ >= kCreditWorthAMessage))
    return;
  links_.Send(link_, std::exchange(message_, {}));
  entries_.clear();
  is_urgent_ = false;
  credit_ = 0;
}

}  // namespace escrow::cluster
