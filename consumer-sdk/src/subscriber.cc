#include "consumer-sdk/src/subscriber.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "consumer-sdk/src/commands.h"
#include "sdk-common/src/blocking.h"
#include "sdk-common/src/failure.h"

namespace escrow::sdk {
namespace {

constexpr std::chrono::seconds kLongPoll(30);
constexpr std::chrono::seconds kRestAfterFailedPull(1);
// Two renewals in a row may be late before a lease is lost.
constexpr int kRenewalsPerLease = 3;
// Errors beyond these are not reported while `on_error` lags behind.
constexpr std::size_t kMaxUnreportedErrors = 1024;

thread_local const Subscriber* subscriber_of_this_thread = nullptr;

template <typename Visit>
void ForEachBatch(std::span<const Receipt> receipts, Visit visit) {
  while (!receipts.empty()) {
    const std::size_t count = std::min(receipts.size(), kMaxReceipts);
    visit(receipts.first(count));
    receipts = receipts.subspan(count);
  }
}

}  // namespace

Subscriber::Subscriber(std::shared_ptr<Session> session, std::string group, std::string topic,
                       SubscribeOptions options, Handler handler)
    : session_(std::move(session)),
      group_(std::move(group)),
      topic_(std::move(topic)),
      options_(std::move(options)),
      handler_(std::move(handler)),
      backlog_(options_) {}

PullOptions Subscriber::PullOf(std::uint32_t max_messages, std::chrono::milliseconds wait) const {
  const std::size_t max_bytes = std::min<std::size_t>(options_.max_prefetch_bytes, kMaxPullBytes);
  return {.max_messages = max_messages,
          .max_bytes = static_cast<std::uint32_t>(max_bytes),
          .wait = wait,
          .lease = options_.lease,
          .start = options_.start,
          .filter = options_.filter};
}

void Subscriber::Start(Pulled first) {
  const std::lock_guard joining(join_mutex_);
  const std::lock_guard lock(mutex_);
  keeper_ = std::thread([this] { Keep(); });
  for (std::size_t worker = 0; worker < options_.concurrency; ++worker) {
    workers_.emplace_back([this, worker] { Work(worker); });
  }
  Accept(std::move(first));
}

absl::Status Subscriber::Close(std::chrono::milliseconds timeout) {
  ESCROW_RETURN_IF_ERROR(RefuseOnIoThread());
  if (OfThisThread() == this) {
    return Failure(ErrorKind::kWouldDeadlock,
                   "a handler cannot close its own subscription; close it from another thread");
  }
  StopPulling();
  AwaitHandlers();
  return AwaitBroker(CloseDeadline(timeout));
}

void Subscriber::StopPulling() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  // The cancel goes first, or the waiting pull would take what is given back.
  if (pull_) session_->Cancel(*pull_);
  GiveBack(backlog_.DropWaiting());
  work_ready_.notify_all();
}

void Subscriber::AwaitHandlers() {
  const std::lock_guard joining(join_mutex_);
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
}

absl::Status Subscriber::AwaitBroker(Clock::time_point deadline) {
  const std::lock_guard joining(join_mutex_);
  if (!keeper_.joinable()) return absl::OkStatus();
  std::unique_lock lock(mutex_);
  reply_arrived_.wait_until(lock, deadline, [this] { return !pull_ && unsettled_ == 0; });
  absl::Status status = close_status_;
  if (unsettled_ > 0) {
    status.Update(OutcomeUnknown(
        "the broker did not confirm the last acks in time; their messages may be delivered again"));
  }
  stopped_ = true;
  lock.unlock();
  keeper_needed_.notify_one();
  keeper_.join();
  return status;
}

const Subscriber* Subscriber::OfThisThread() { return subscriber_of_this_thread; }

void Subscriber::Work(std::size_t worker) {
  subscriber_of_this_thread = this;
  std::unique_lock lock(mutex_);
  while (true) {
    work_ready_.wait(lock, [this] { return stopping_ || backlog_.has_waiting(); });
    if (stopping_) return;
    const Leased& message = backlog_.Begin(worker);
    PullIfHungry();
    lock.unlock();

    const Clock::time_point began = Clock::now();
    const Disposition disposition = Handle(message);
    const Clock::duration took = Clock::now() - began;

    lock.lock();
    Dispose(backlog_.Finish(worker, took), disposition);
    PullIfHungry();
  }
}

Disposition Subscriber::Handle(const Leased& message) {
  absl::Status error;
  try {
    if (const auto* delivery = std::get_if<Delivery>(&message)) return handler_(*delivery);
    const auto& damaged = std::get<DamagedMessage>(message);
    if (options_.on_damaged) return options_.on_damaged(damaged);
    error = Failure(ErrorKind::kDamaged,
                    absl::StrCat("the message at offset ", damaged.offset, " is damaged (",
                                 damaged.detail, "); it returns until `on_damaged` acks it"));
  } catch (...) {
    error = Failure(ErrorKind::kOther,
                    "a handler threw, so its message will be retried: " + CurrentExceptionText());
  }
  const std::lock_guard lock(mutex_);
  Report(std::move(error));
  return Retry();
}

void Subscriber::Keep() {
  subscriber_of_this_thread = this;
  std::unique_lock lock(mutex_);
  while (!stopped_ || !errors_.empty()) {
    const Clock::time_point now = Clock::now();
    if (now >= renew_at_) RenewLeases();
    if (now >= resume_pulling_at_) {
      resume_pulling_at_ = kNever;
      PullIfHungry();
    }
    if (errors_.empty()) {
      keeper_needed_.wait_until(lock, std::min(renew_at_, resume_pulling_at_));
      continue;
    }
    const absl::Status error = std::move(errors_.front());
    errors_.pop_front();
    lock.unlock();
    Tell(error);
    lock.lock();
  }
}

void Subscriber::Tell(const absl::Status& error) const {
  std::string text(error.message());
  if (options_.on_error) {
    try {
      options_.on_error(error);
      return;
    } catch (...) {
      absl::StrAppend(&text, " (and on_error threw: ", CurrentExceptionText(), ")");
    }
  }
  // An exception's text may quote a message, which must not reach a terminal as control codes.
  std::cerr << absl::StrCat("escrow: group ", group_, " on ", topic_, ": ", absl::CHexEscape(text),
                            "\n");
}

std::optional<RequestId> Subscriber::Submit(Request request, OnReply on_reply) {
  request.done = [self = shared_from_this(),
                  on_reply = std::move(on_reply)](const absl::StatusOr<v1::Reply*>& reply) mutable {
    const std::lock_guard lock(self->mutex_);
    on_reply(reply);
    self->reply_arrived_.notify_all();
  };
  // The session closes only after its subscribers, when nobody is left to hear of a refusal.
  const absl::StatusOr<RequestId> id = session_->Submit(std::move(request));
  return id.ok() ? std::optional(*id) : std::nullopt;
}

void Subscriber::PullIfHungry() {
  if (pull_ || stopping_ || resume_pulling_at_ != kNever) return;
  const std::uint32_t appetite = backlog_.Appetite();
  if (appetite == 0) return;
  pull_ = Submit(PullCommand(group_, topic_, PullOf(appetite, kLongPoll)),
                 [this](const auto& reply) { TakePullReply(reply); });
}

void Subscriber::TakePullReply(const absl::StatusOr<v1::Reply*>& reply) {
  pull_.reset();
  if (reply.ok()) return Accept(TakePulled(**reply));
  if (stopping_) return;
  resume_pulling_at_ = Clock::now() + kRestAfterFailedPull;
  keeper_needed_.notify_one();
  Report(reply.status());
}

void Subscriber::Accept(Pulled pulled) {
  const std::size_t count = pulled.deliveries.size() + pulled.damaged.size();
  backlog_.Add(std::move(pulled));
  if (stopping_) return GiveBack(backlog_.DropWaiting());

  for (std::size_t i = 0; i < std::min<std::size_t>(count, options_.concurrency); ++i) {
    work_ready_.notify_one();
  }
  if (count > 0 && renew_at_ == kNever) {
    renew_at_ = Clock::now() + options_.lease / kRenewalsPerLease;
    keeper_needed_.notify_one();
  }
  PullIfHungry();
}

void Subscriber::Dispose(Receipt receipt, const Disposition& disposition) {
  if (disposition.kind == Disposition::Kind::kAck) {
    acks_.push_back(std::move(receipt));
    return FlushAcks();
  }
  if (disposition.kind == Disposition::Kind::kReject) return Settle(RejectCommand({&receipt, 1}));
  std::optional<std::chrono::milliseconds> delay = disposition.delay;
  if (delay) delay = std::clamp(*delay, {}, kMaxRetryDelay);
  Settle(NackCommand({&receipt, 1}, delay));
}

void Subscriber::FlushAcks() {
  if (acking_ || acks_.empty()) return;
  const auto batch = std::span(acks_).first(std::min(acks_.size(), kMaxReceipts));
  acking_ = true;
  ++unsettled_;
  Submit(AckCommand(batch), [this](const auto& reply) {
    acking_ = false;
    TakeSettlement(reply);
    FlushAcks();
  });
  acks_.erase(acks_.begin(), acks_.begin() + std::ssize(batch));
}

void Subscriber::GiveBack(std::span<const Receipt> receipts) {
  ForEachBatch(receipts, [&](std::span<const Receipt> batch) { Settle(GiveBackCommand(batch)); });
}

void Subscriber::Settle(Request nack) {
  ++unsettled_;
  Submit(std::move(nack), [this](const auto& reply) { TakeSettlement(reply); });
}

void Subscriber::TakeSettlement(const absl::StatusOr<v1::Reply*>& reply) {
  --unsettled_;
  absl::Status status = reply.ok() ? ReceiptsStatus(**reply) : reply.status();
  if (status.ok()) return;
  // A message that was to be given back and has gone to another consumer is where it should be.
  if (reply.ok() && (*reply)->has_nack() && KindOf(status) == ErrorKind::kLeaseLost) return;
  if (stopping_) close_status_.Update(status);
  Report(std::move(status));
}

void Subscriber::RenewLeases() {
  const std::vector<Receipt> held = backlog_.Receipts();
  renew_at_ = held.empty() ? kNever : Clock::now() + options_.lease / kRenewalsPerLease;
  // While the broker is away, renewals do not pile up.
  if (renewals_in_flight_ > 0) return;
  ForEachBatch(held, [this](std::span<const Receipt> batch) {
    ++renewals_in_flight_;
    Submit(ExtendCommand(batch, options_.lease),
           [this, receipts = std::vector(batch.begin(), batch.end())](const auto& reply) {
             TakeRenewal(receipts, reply);
           });
  });
}

void Subscriber::TakeRenewal(std::span<const Receipt> receipts,
                             const absl::StatusOr<v1::Reply*>& reply) {
  --renewals_in_flight_;
  if (!reply.ok()) return Report(reply.status());
  bool lost_any = false;
  for (const auto& refusal : (*reply)->extend().refusals()) {
    if (refusal.index() < receipts.size() && backlog_.Lose(receipts[refusal.index()]))
      lost_any = true;
  }
  if (!lost_any) return;
  Report(ReceiptsStatus(**reply));
  PullIfHungry();
}

void Subscriber::Report(absl::Status error) {
  if (stopped_ || errors_.size() >= kMaxUnreportedErrors) return;
  errors_.push_back(std::move(error));
  keeper_needed_.notify_one();
}

}  // namespace escrow::sdk
