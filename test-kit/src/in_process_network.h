// Joins the SDKs' clients to the runtime, and loses what it is told to.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "sdk-common/src/session/transport.h"
#include "test-kit/src/inline_host.h"
#include "test-kit/src/mailbox.h"

namespace escrow::testing {

// Thread-safe. A frame is executed on the thread that writes it.
class InProcessNetwork final : public sdk::Network,
                               public std::enable_shared_from_this<InProcessNetwork>,
                               private InlineHost {
 public:
  using Kind = v1::Command::RequestCase;

  explicit InProcessNetwork(const core::Config& config);

  std::unique_ptr<sdk::Transport> NewTransport() override;

  // The mailbox has to last until Close().
  core::SessionId Open(Mailbox& mailbox);
  void Execute(core::SessionId session, v1::ClientFrame& frame);
  void Close(core::SessionId session);

  // For a command that does not wait.
  v1::Reply Ask(v1::Command command);
  void Advance(core::Millis duration);
  std::int64_t now_ms();
  void DropRequest(Kind kind);
  void DropReply(Kind kind);

 private:
  struct Client {
    Mailbox* mailbox = nullptr;
    std::set<std::uint64_t> replies_to_drop;
    std::set<std::string> open_checks;
  };

  void OnEffect(core::Effect effect) override;
  void AwaitAnswers(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable answered_;
  std::uint64_t sessions_opened_ = 1;
  std::map<core::SessionId, Client> clients_;
  std::multiset<Kind> requests_to_drop_;
  std::multiset<Kind> replies_to_drop_;
  v1::Reply own_reply_;
};

}  // namespace escrow::testing
