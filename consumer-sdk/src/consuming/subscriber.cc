#include "consumer-sdk/src/consuming/subscriber.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "consumer-sdk/src/consuming/commands.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"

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
      buffer_(options_),
      attachment_(Attachment::For(group_, topic_, options_)),
      must_attach_(attachment_.has_value()),
      streams_lost_(session_->streams_lost()) {}

PullOptions Subscriber::PullOf(std::uint32_t max_messages, std::chrono::milliseconds wait) const {
  const std::size_t max_bytes = std::min<std::size_t>(options_.max_prefetch_bytes, kMaxPullBytes);
  return {.max_messages = max_messages,
          .max_bytes = static_cast<std::uint32_t>(max_bytes),
          .wait = wait,
          .lease = options_.lease,
          .start = options_.start,
          .filter = options_.filter,
          .return_on_disconnect = options_.return_on_disconnect};
}

absl::StatusOr<Pulled> Subscriber::PullFirst() {
  const auto ignore = [](const v1::Reply& /*reply*/) { return absl::OkStatus(); };
  if (attachment_) {
    ESCROW_RETURN_IF_ERROR(Call<absl::Status>(*session_, attachment_->AttachCommand(), ignore));
    attachment_->OnAttached();
    must_attach_ = false;
  }
  auto first = Call<absl::StatusOr<Pulled>>(
      *session_, PullCommand(group_, topic_, PullOf(options_.concurrency, {}), owner()),
      TakePulled);
  if (!first.ok() && attachment_ && session_->is_established())
    Call<absl::Status>(*session_, attachment_->DetachCommand(), ignore).IgnoreError();
  return first;
}

void Subscriber::Start(Pulled first) {
  const std::lock_guard joining(join_mutex_);
  const std::lock_guard lock(mutex_);
  background_ = std::thread([this] { RunBackground(); });
  for (std::size_t worker = 0; worker < options_.concurrency; ++worker) {
    workers_.emplace_back([this, worker] { Work(worker); });
  }
  // Until now it has not been told of new streams.
  must_attach_ |= attachment_ && session_->streams_lost() != streams_lost_;
  MaybeAttach();
  Accept(std::move(first));
}

void Subscriber::OnNewStream() {
  const std::lock_guard lock(mutex_);
  // One that is unanswered is about to be repeated.
  must_attach_ = attachment_ && !attach_;
  MaybeAttach();
  if (!options_.return_on_disconnect || stopped_) return;
  // The pull has to follow what is given back, or that would count as having been handled.
  if (pull_) session_->Cancel(*pull_);
  pull_is_cancelled_ = pull_.has_value();
  GiveBackIfStreamLost();
  RenewLeases();
  background_work_.notify_one();
  MaybePull();
}

absl::Status Subscriber::status() {
  const std::lock_guard lock(mutex_);
  return ended_;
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
  GiveBack(buffer_.DropWaiting());
  work_ready_.notify_all();
}

void Subscriber::AwaitHandlers() {
  const std::lock_guard joining(join_mutex_);
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
}

absl::Status Subscriber::AwaitBroker(Clock::time_point deadline) {
  const std::lock_guard joining(join_mutex_);
  if (!background_.joinable()) return absl::OkStatus();
  std::unique_lock lock(mutex_);
  reply_arrived_.wait_until(lock, deadline, [this] { return !pull_ && unsettled_ == 0; });
  absl::Status status = close_status_;
  if (unsettled_ > 0) {
    status.Update(OutcomeUnknown(
        "the broker did not confirm the last acks in time; their messages may be delivered again"));
  }
  stopped_ = true;
  if (attachment_) Detach(lock, deadline);
  lock.unlock();
  background_work_.notify_one();
  background_.join();
  return status;
}

const Subscriber* Subscriber::OfThisThread() { return subscriber_of_this_thread; }

void Subscriber::Work(std::size_t worker) {
  subscriber_of_this_thread = this;
  std::unique_lock lock(mutex_);
  while (true) {
    work_ready_.wait(lock, [this] { return stopping_ || buffer_.has_waiting(); });
    if (stopping_) return;
    GiveBackIfStreamLost();
    GiveBack(buffer_.DropExpired(std::chrono::system_clock::now()));
    if (!buffer_.has_waiting()) {
      MaybePull();
      continue;
    }
    const Leased& message = buffer_.Begin(worker);
    MaybePull();
    lock.unlock();

    const Clock::time_point began = Clock::now();
    const Disposition disposition = Handle(message);
    const Clock::duration took = Clock::now() - began;

    lock.lock();
    Dispose(buffer_.Finish(worker, took), disposition);
    MaybePull();
  }
}

Disposition Subscriber::Handle(const Leased& message) {
  absl::Status error;
  std::string reason;
  try {
    if (const auto* delivery = std::get_if<Delivery>(&message)) return handler_(*delivery);
    const auto& damaged = std::get<DamagedMessage>(message);
    if (options_.on_damaged) return options_.on_damaged(damaged);
    error = Failure(ErrorKind::kDamaged,
                    absl::StrCat("the message at offset ", damaged.offset, " is damaged (",
                                 damaged.detail, "); it returns until `on_damaged` acks it"));
    reason = "it is damaged: " + damaged.detail;
  } catch (...) {
    reason = CurrentExceptionText();
    error =
        Failure(ErrorKind::kOther, "a handler threw, so its message will be retried: " + reason);
  }
  const std::lock_guard lock(mutex_);
  Report(std::move(error));
  return Retry(std::move(reason));
}

void Subscriber::RunBackground() {
  subscriber_of_this_thread = this;
  std::unique_lock lock(mutex_);
  while (!stopped_ || !errors_.empty()) {
    const Clock::time_point now = Clock::now();
    if (now >= renew_at_) RenewLeases();
    if (now >= resume_pulling_at_) {
      resume_pulling_at_ = kNever;
      MaybeAttach();
      MaybePull();
    }
    if (errors_.empty()) {
      // Not until kNever: some builds of libstdc++ overflow on it, and return at once.
      const Clock::time_point latest = now + std::chrono::hours(1);
      background_work_.wait_until(lock, std::min({renew_at_, resume_pulling_at_, latest}));
      continue;
    }
    const absl::Status error = std::move(errors_.front());
    errors_.pop_front();
    lock.unlock();
    CallOnError(error);
    lock.lock();
  }
}

void Subscriber::CallOnError(const absl::Status& error) const {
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

const std::string& Subscriber::owner() const {
  static const std::string kNone;
  return attachment_ ? attachment_->owner() : kNone;
}

// Also while stopping, since the handlers that still run count on their group.
void Subscriber::MaybeAttach() {
  if (!must_attach_ || attach_ || stopped_ || !ended_.ok()) return;
  must_attach_ = false;
  attach_ =
      Submit(attachment_->AttachCommand(), [this](const auto& reply) { TakeAttachReply(reply); });
}

void Subscriber::TakeAttachReply(const absl::StatusOr<v1::Reply*>& reply) {
  attach_.reset();
  if (reply.ok()) {
    attachment_->OnAttached();
    return MaybePull();
  }
  if (!attachment_->IsLost(reply.status())) {
    must_attach_ = true;
    return RestAfter(reply.status());
  }
  ended_ = Failure(KindOf(reply.status()),
                   absl::StrCat("the subscription has ended: ", reply.status().message()));
  if (pull_) session_->Cancel(*pull_);
  GiveBack(buffer_.DropWaiting());
  Report(ended_);
}

// Without a broker it does not wait, since the linger ends the attachment too.
void Subscriber::Detach(std::unique_lock<std::mutex>& lock, Clock::time_point deadline) {
  if (attach_) session_->Drop(*attach_);
  if (!ended_.ok() || !session_->is_established()) return;
  const auto answered = std::make_shared<bool>(false);
  const std::optional<RequestId> id =
      Submit(attachment_->DetachCommand(), [answered](const auto& /*reply*/) { *answered = true; });
  if (id && !reply_arrived_.wait_until(lock, deadline, [&] { return *answered; }))
    session_->Drop(*id);
}

// The broker has returned them, so other consumers may have them by now.
void Subscriber::GiveBackIfStreamLost() {
  const std::uint64_t lost = session_->streams_lost();
  if (std::exchange(streams_lost_, lost) != lost && options_.return_on_disconnect)
    GiveBack(buffer_.DropWaiting());
}

void Subscriber::RestAfter(absl::Status failure) {
  resume_pulling_at_ = Clock::now() + kRestAfterFailedPull;
  background_work_.notify_one();
  Report(std::move(failure));
}

void Subscriber::MaybePull() {
  if (pull_ || stopping_ || resume_pulling_at_ != kNever) return;
  if (attachment_ && (!attachment_->is_made() || attach_ || !ended_.ok())) return;
  const std::uint32_t pull_size = buffer_.PullSize();
  if (pull_size == 0) return;
  pull_ = Submit(PullCommand(group_, topic_, PullOf(pull_size, kLongPoll), owner()),
                 [this](const auto& reply) { TakePullReply(reply); });
}

void Subscriber::TakePullReply(const absl::StatusOr<v1::Reply*>& reply) {
  pull_.reset();
  const bool was_cancelled = std::exchange(pull_is_cancelled_, false);
  if (reply.ok()) return Accept(TakePulled(**reply));
  if (stopping_ || !ended_.ok()) return;
  if (was_cancelled) return MaybePull();
  if (!attachment_ || !attachment_->IsLost(reply.status())) return RestAfter(reply.status());
  // Only an attach tells whether the group is lost for good.
  must_attach_ = !attach_;
  MaybeAttach();
}

void Subscriber::Accept(Pulled pulled) {
  const std::size_t count = pulled.deliveries.size() + pulled.damaged.size();
  buffer_.Add(std::move(pulled), std::chrono::system_clock::now());
  if (stopping_ || !ended_.ok()) return GiveBack(buffer_.DropWaiting());

  for (std::size_t i = 0; i < std::min<std::size_t>(count, options_.concurrency); ++i) {
    work_ready_.notify_one();
  }
  if (count > 0 && renew_at_ == kNever) {
    renew_at_ = Clock::now() + options_.lease / kRenewalsPerLease;
    background_work_.notify_one();
  }
  MaybePull();
}

void Subscriber::Dispose(Receipt receipt, const Disposition& disposition) {
  if (disposition.kind == Disposition::Kind::kAck) {
    acks_.push_back(std::move(receipt));
    return FlushAcks();
  }
  if (disposition.kind == Disposition::Kind::kReject) {
    return Settle(RejectCommand({&receipt, 1}, disposition.reason));
  }
  std::optional<std::chrono::milliseconds> delay = disposition.delay;
  if (delay) delay = std::clamp(*delay, {}, kMaxRetryDelay);
  Settle(NackCommand({&receipt, 1}, delay, disposition.reason));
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
  const std::vector<Receipt> held = buffer_.Receipts();
  renew_at_ = held.empty() ? kNever : Clock::now() + options_.lease / kRenewalsPerLease;
  // While the broker is away, renewals do not pile up.
  if (renewals_in_flight_ > 0) return;
  ForEachBatch(held, [this](std::span<const Receipt> batch) {
    ++renewals_in_flight_;
    Submit(ExtendCommand(batch, options_.lease, options_.return_on_disconnect),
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
    if (refusal.index() < receipts.size() && buffer_.Lose(receipts[refusal.index()]))
      lost_any = true;
  }
  if (!lost_any) return;
  Report(ReceiptsStatus(**reply));
  MaybePull();
}

void Subscriber::Report(absl::Status error) {
  if (stopped_ || errors_.size() >= kMaxUnreportedErrors) return;
  errors_.push_back(std::move(error));
  background_work_.notify_one();
}

}  // namespace escrow::sdk
