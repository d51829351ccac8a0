// The engine of a Subscription.
//
// Workers run the handlers. A background thread renews leases, resumes pulling after a failure and
// reports errors. The session's I/O thread brings the replies. User code runs with no lock held.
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
#include "consumer-sdk/src/consuming/attachment.h"
#include "consumer-sdk/src/consuming/prefetch_buffer.h"
#include "escrow/consumer.h"
#include "sdk-common/src/session/session.h"

namespace escrow::sdk {

class Subscriber : public std::enable_shared_from_this<Subscriber> {
 public:
  // The arguments have been validated.
  Subscriber(std::shared_ptr<Session> session, std::string group, std::string topic,
             SubscribeOptions options, Handler handler);

  // The options of a pull of up to `max_messages`.
  PullOptions PullOf(std::uint32_t max_messages, std::chrono::milliseconds wait) const;

  // Attaches if need be, and pulls once, so that the caller hears of a refusal and the group's
  // start is fixed. It blocks.
  absl::StatusOr<Pulled> PullFirst();
  // Starts the threads, with what the first pull brought. `Close` must follow.
  void Start(Pulled first);
  // On the I/O thread, before any request is repeated.
  void OnNewStream();
  // See `Subscription::status`.
  absl::Status status();

  absl::Status Close(std::chrono::milliseconds timeout);
  // The steps of `Close`, for closing several side by side.
  void StopPulling();
  void AwaitHandlers();
  absl::Status AwaitBroker(Clock::time_point deadline);

  // The subscriber whose worker or background thread this is, or null.
  static const Subscriber* OfThisThread();
  const Session* session() const { return session_.get(); }

 private:
  using OnReply = absl::AnyInvocable<void(const absl::StatusOr<v1::Reply*>&)>;

  void Work(std::size_t worker);
  Disposition Handle(const Leased& message);
  void RunBackground();
  void CallOnError(const absl::Status& error) const;

  // These need `mutex_`, which `on_reply` also runs under.
  std::optional<RequestId> Submit(Request request, OnReply on_reply);
  const std::string& owner() const;
  void MaybeAttach();
  void TakeAttachReply(const absl::StatusOr<v1::Reply*>& reply);
  void Detach(std::unique_lock<std::mutex>& lock, Clock::time_point deadline);
  void GiveBackIfStreamLost();
  void RestAfter(absl::Status failure);
  void MaybePull();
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
  std::condition_variable background_work_;
  std::condition_variable reply_arrived_;
  PrefetchBuffer buffer_;
  std::optional<Attachment> attachment_;
  // It has yet to attach on the present stream.
  bool must_attach_;
  std::optional<RequestId> attach_;
  // Why it has lost its group for good.
  absl::Status ended_;
  // The session's count, as of the messages in the buffer.
  std::uint64_t streams_lost_;
  std::optional<RequestId> pull_;
  bool pull_is_cancelled_ = false;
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
  std::thread background_;
};

}  // namespace escrow::sdk
