// A producer's place among those who are asked about one group's halves.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "broker/api/rocketmq/common/caller.h"
#include "broker/api/session_table.h"

namespace escrow::api::rocketmq {

// A session of the core, registered in one producer group, whose checks go to the client.
class Checker final : public Endpoint {
 public:
  // The protocol's way to the client.
  struct Channel {
    // False if the client cannot receive the check. Otherwise the channel reports `charged_bytes`
    // as sent, for `session`, once they have left.
    std::function<bool(v1::Check& check, SessionId session, std::size_t charged_bytes)> send;
    // Has the session resumed after a moment.
    std::function<void(SessionId session)> resume_later;
  };

  // `caller` outlives it.
  Checker(SessionTable& sessions, const Caller& caller, std::string producer_group,
          std::uint32_t checks_in_flight, Channel channel);
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker() override;

  // Does nothing if it has succeeded or is under way.
  void Register();
  // If it is under way, has `waiter` resumed at its end.
  bool AwaitRegistration(SessionId waiter);

  SessionId session() const { return session_; }
  bool WasAskedAbout(const std::string& transaction_id) const;
  void AnswerUnknown(const std::string& transaction_id, absl::string_view detail = "");
  // It is asked no more.
  void Unregister() {
    is_unregistered_ = true;
    sessions_.service().EndInput(session_);
  }

  void Receive(Effect&& effect) override;
  void Flush() override;
  void Resume() override { Register(); }
  void Sever(const std::string& reason) override;

 private:
  void ResumeWaiters();

  SessionTable& sessions_;
  const Caller& caller_;
  const std::string producer_group_;
  const std::uint32_t checks_in_flight_;
  const Channel channel_;
  const SessionId session_;
  // Empty unless it is registered.
  std::string producer_id_;
  bool is_registering_ = false;
  bool is_unregistered_ = false;
  std::vector<SessionId> waiters_;
  std::deque<std::string> last_asked_;
  std::size_t reply_bytes_ = 0;
};

}  // namespace escrow::api::rocketmq
