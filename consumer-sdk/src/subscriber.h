// The engine of a Subscription.
//
// Workers run the handlers. The keeper renews leases, resumes pulling after a failure and reports
// errors. The session's I/O thread brings the replies. User code runs with no lock held.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "consumer-sdk/src/backlog.h"
#include "escrow/consumer.h"
#include "sdk-common/src/session.h"

namespace escrow::sdk {

class Subscriber : public std::enable_shared_from_this<Subscriber> {
 public:
  // The arguments have been validated.
  Subscriber(std::shared_ptr<Session> session, std::string group, std::string topic,
             SubscribeOptions options, Handler handler);

  // The options of a pull of up to `max_messages`.
  PullOptions PullOf(std::uint32_t max_messages, std::chrono::milliseconds wait) const;

  // Starts the threads, with what the first pull brought. `Close` must follow.
  void Start(Pulled first);

  absl::Status Close(std::chrono::milliseconds timeout);
  // The steps of `Close`, for closing several side by side.
  void StopPulling();
  void AwaitHandlers();
  absl::Status AwaitBroker(Clock::time_point deadline);

  // The subscriber whose worker or keeper this thread is, or null.
  static const Subscriber* OfThisThread();
  const Session* session() const { return session_.get(); }

 private:
  using OnReply = absl::AnyInvocable<void(const absl::StatusOr<v1::Reply*>&)>;

  void Work(std::size_t worker);
  Disposition Handle(const Leased& message);
  void Keep();
  void Tell(const absl::Status& error) const;

  // These need `mutex_`, which `on_reply` also runs under.
  std::optional<RequestId> Submit(Request request, OnReply on_reply);
  void PullIfHungry();
  void TakePullReply(const absl::StatusOr<v1::Reply*>& reply);
  void Accept(Pulled pulled);
  void Dispose(Receipt receipt, const Disposition& disposition);
  void FlushAcks();
  void GiveBack(std::span<const Receipt> receipts);
  void Settle(Request nack);
  void TakeSettlement(const absl::StatusOr<v1::Reply*>& reply);
  void RenewLeases();
  void TakeRenewal(std::span<const Receipt> receipts, const absl::StatusOr<v1::Reply*>& reply);
  void Report(absl::Status error);

  const std::shared_ptr<Session> session_;
  const std::string group_;
  const std::string topic_;
  const SubscribeOptions options_;
  const Handler handler_;

  std::mutex mutex_;
  std::condition_variable work_ready_;
  std::condition_variable keeper_needed_;
  std::condition_variable reply_arrived_;
  Backlog backlog_;
  std::optional<RequestId> pull_;
  // Set while pulling rests after a failure.
  Clock::time_point resume_pulling_at_ = kNever;
  // Acks gather here while the previous batch is in flight.
  std::vector<Receipt> acks_;
  bool acking_ = false;
  // Ack and nack requests without a reply.
  std::size_t unsettled_ = 0;
  Clock::time_point renew_at_ = kNever;
  std::size_t renewals_in_flight_ = 0;
  std::deque<absl::Status> errors_;
  bool stopping_ = false;
  bool stopped_ = false;
  // The first ack or nack that failed while stopping.
  absl::Status close_status_;

  // Guards the threads, and is taken before `mutex_`.
  std::mutex join_mutex_;
  std::vector<std::thread> workers_;
  std::thread keeper_;
};

}  // namespace escrow::sdk
