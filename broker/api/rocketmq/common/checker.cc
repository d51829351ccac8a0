#include "broker/api/rocketmq/common/checker.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "broker/core/base/config.h"
#include "broker/core/base/validation.h"
#include "common/utf8.h"

namespace escrow::api::rocketmq {
namespace {

// Java, C# and Node say "unknown" by silence, so it must not take long.
constexpr std::uint32_t kCheckTimeoutMs = 3000;

}  // namespace

Checker::Checker(SessionTable& sessions, const Caller& caller, std::string producer_group,
                 std::uint32_t checks_in_flight, Channel channel)
    : sessions_(sessions),
      caller_(caller),
      producer_group_(std::move(producer_group)),
      checks_in_flight_(checks_in_flight),
      channel_(std::move(channel)),
      session_(sessions.Open(*this, caller.DisplayName(), caller.verified_key)) {}

void Checker::Register() {
  if (is_unregistered_ || !producer_id_.empty() || std::exchange(is_registering_, true)) return;
  v1::Command command;
  v1::RegisterRequest& request = *command.mutable_register_producer();
  request.set_group(producer_group_);
  request.set_max_checks_in_flight(checks_in_flight_);
  request.set_check_timeout_ms(kCheckTimeoutMs);
  request.set_client(caller_.IdentityHash());
  sessions_.service().Execute(session_, command);
}

bool Checker::AwaitRegistration(SessionId waiter) {
  if (is_registering_) waiters_.push_back(waiter);
  return is_registering_;
}

bool Checker::WasAskedAbout(const std::string& transaction_id) const {
  return std::ranges::find(last_asked_, transaction_id) != last_asked_.end();
}

void Checker::AnswerUnknown(const std::string& transaction_id, absl::string_view detail) {
  if (!WasAskedAbout(transaction_id)) return;
  v1::Command command;
  command.mutable_answer()->set_id(transaction_id);
  command.mutable_answer()->set_detail(
      TruncateUtf8({detail.data(), detail.size()}, core::limits::kRemark));
  sessions_.service().Execute(session_, command);
}

void Checker::Receive(Effect&& effect) {
  if (auto* check = std::get_if<v1::Check>(&effect.message)) {
    if (last_asked_.size() == 2 * checks_in_flight_) last_asked_.pop_front();
    last_asked_.push_back(check->id());
    if (channel_.send(*check, session_, effect.charged_bytes)) return;
    // It would break the channel, and with it the checks of other transactions. So it times out.
    LOG_EVERY_T(WARNING, 10) << "RocketMQ producer " << caller_.DisplayName()
                             << " cannot receive the check of " << check->id()
                             << "; decide it with escrowctl";
    reply_bytes_ += effect.charged_bytes;
    return;
  }
  reply_bytes_ += effect.charged_bytes;
  if (!std::exchange(is_registering_, false)) return;
  const v1::Reply& reply = std::get<v1::Reply>(effect.message);
  producer_id_ = reply.register_producer().producer_id();
  if (reply.has_error()) {
    LOG_EVERY_T(WARNING, 10) << "RocketMQ producer " << caller_.DisplayName()
                             << " gets no check-backs for now: " << reply.error().message();
  }
  ResumeWaiters();
}

// It registers with the next leader by itself, since clients are slow to open another stream.
void Checker::Sever(const std::string& /*reason*/) {
  producer_id_.clear();
  is_registering_ = false;
  ResumeWaiters();
  channel_.resume_later(session_);
}

void Checker::Flush() { sessions_.Sent(session_, std::exchange(reply_bytes_, 0)); }

void Checker::ResumeWaiters() {
  for (const SessionId waiter : std::exchange(waiters_, {})) sessions_.WaitForRoom(waiter);
}

Checker::~Checker() {
  ResumeWaiters();
  sessions_.Close(session_);
}

}  // namespace escrow::api::rocketmq
