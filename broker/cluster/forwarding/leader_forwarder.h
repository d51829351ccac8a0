// A follower's route to the leader: its sessions, carried in the messages of one link.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "broker/cluster/ports.h"

namespace escrow::cluster {

// Messages that carry nothing but flow control wait until this much is owed, or for the next
// heartbeat.
inline constexpr std::size_t kCreditWorthAMessage = 256 * kKiB;

class LeaderForwarder final : public runtime::Service {
 public:
  LeaderForwarder(Links& links, LinkId link, runtime::EffectSink& sink)
      : links_(links), link_(link), sink_(sink) {}

  void OpenSession(runtime::SessionId session, std::string address,
                   core::Principal principal) override;
  void ChangePrincipal(runtime::SessionId session, core::Principal principal) override;
  bool HasRoom(runtime::SessionId session) override;
  void Execute(runtime::SessionId session, v1::Command& command) override;
  void Sent(runtime::SessionId session, std::size_t charged_bytes) override;
  void EndInput(runtime::SessionId session) override;
  void CloseSession(runtime::SessionId session) override {
    End(session, peers::Forward::Session::CLOSED);
  }
  void DropSession(runtime::SessionId session) override {
    End(session, peers::Forward::Session::DROPPED);
  }

  void OnReturn(peers::Return& returned);
  // Sends what has gathered.
  void Flush(bool heartbeat);

 private:
  // The session's entry in the message that is being filled.
  peers::Forward::Session& EntryOf(runtime::SessionId session);
  void End(runtime::SessionId session, peers::Forward::Session::Ending ending);

  Links& links_;
  const LinkId link_;
  runtime::EffectSink& sink_;

  peers::PeerMessage message_;
  absl::flat_hash_map<runtime::SessionId, peers::Forward::Session*> entries_;
  bool is_urgent_ = false;
  std::size_t credit_ = 0;
  // Of commands that the leader has not taken yet: by open session, and in all.
  absl::flat_hash_map<runtime::SessionId, std::size_t> untaken_;
  std::size_t untaken_bytes_ = 0;
};

}  // namespace escrow::cluster
