#include "escrow/consumer.h"

#include <limits>
#include <mutex>
#include <utility>

#include "common/request_limits.h"
#include "common/status_macros.h"
#include "consumer-sdk/src/consuming/commands.h"
#include "consumer-sdk/src/consuming/subscriber.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/session/session.h"
#include "sdk-common/src/validate.h"

namespace escrow {
namespace {

using std::chrono::milliseconds;

absl::Status ValidateSubscription(const SubscribeOptions& options, const Handler& handler) {
  constexpr std::uint64_t kMaxConcurrency = 1024;
  constexpr milliseconds kShortestRenewableLease(100);
  if (!handler)
    return sdk::Failure(ErrorKind::kInvalidArgument, "`handler` is empty; pass a function");
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateCount("concurrency", options.concurrency, 1, kMaxConcurrency));
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateCount("max_prefetch", options.max_prefetch, 0, sdk::kMaxPullMessages));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateCount("max_prefetch_bytes", options.max_prefetch_bytes, 1,
                                            std::numeric_limits<std::size_t>::max()));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateDuration("the linger", options.linger, milliseconds(1),
                                               request_limits::kLinger));
  return sdk::ValidateLease(options.lease, kShortestRenewableLease);
}

std::string GroupFor(const std::string& own, const std::string& topic,
                     const SubscribeOptions& options) {
  if (sdk::IsTemporaryTopic(topic)) return topic;
  return own.empty() && options.temporary ? NewTemporaryTopicName() : own;
}

}  // namespace

struct Consumer::State {
  absl::Status Adopt(const std::shared_ptr<sdk::Subscriber>& subscriber, Pulled first) {
    const std::lock_guard lock(mutex);
    if (closed) {
      return sdk::Failure(ErrorKind::kClosed, "the consumer has been closed; connect a new one");
    }
    std::erase_if(subscribers, [](const auto& known) { return known.expired(); });
    subscribers.push_back(subscriber);
    subscriber->Start(std::move(first));
    return absl::OkStatus();
  }

  void StopAdopting() {
    const std::lock_guard lock(mutex);
    closed = true;
  }

  std::vector<std::shared_ptr<sdk::Subscriber>> Alive() {
    const std::lock_guard lock(mutex);
    std::vector<std::shared_ptr<sdk::Subscriber>> alive;
    for (const auto& known : subscribers) {
      if (auto subscriber = known.lock()) alive.push_back(std::move(subscriber));
    }
    return alive;
  }

  absl::Status Close(milliseconds timeout) {
    ESCROW_RETURN_IF_ERROR(sdk::RefuseOnIoThread());
    const sdk::Subscriber* caller = sdk::Subscriber::OfThisThread();
    if (caller != nullptr && caller->session() == session.get()) {
      return sdk::Failure(ErrorKind::kWouldDeadlock,
                          "a handler cannot close its own consumer; close it from another thread");
    }
    StopAdopting();
    const auto alive = Alive();
    for (const auto& subscriber : alive) subscriber->StopPulling();
    for (const auto& subscriber : alive) subscriber->AwaitHandlers();
    const sdk::Clock::time_point deadline = sdk::CloseDeadline(timeout);
    absl::Status status;
    for (const auto& subscriber : alive) status.Update(subscriber->AwaitBroker(deadline));
    status.Update(session->Close(deadline));
    return status;
  }

  static absl::StatusOr<std::shared_ptr<State>> Open(ConsumerOptions options, bool needs_broker) {
    ESCROW_RETURN_IF_ERROR(sdk::RefuseOnIoThread());
    ESCROW_RETURN_IF_ERROR(sdk::ValidateConnection(options.brokers, options.connection));
    auto state = std::make_shared<State>();
    state->group = std::move(options.group);
    const auto on_stream = [&opened = *state](const v1::Reply& /*handshake*/) {
      for (const auto& subscriber : opened.Alive()) subscriber->OnNewStream();
    };
    state->session =
        std::make_shared<sdk::Session>(std::move(options.brokers), std::move(options.connection),
                                       sdk::Session::Hooks{.on_handshake = on_stream});
    state->needs_broker = needs_broker;
    ESCROW_RETURN_IF_ERROR(needs_broker ? state->session->Connect() : state->session->Start());
    return state;
  }

  std::string group;
  bool needs_broker = true;

  std::mutex mutex;
  std::vector<std::weak_ptr<sdk::Subscriber>> subscribers;
  bool closed = false;

  // Last, since its I/O thread uses the rest until it is closed or destroyed.
  std::shared_ptr<sdk::Session> session;
};

absl::StatusOr<Consumer> Consumer::Connect(ConsumerOptions options) {
  ESCROW_ASSIGN_OR_RETURN(auto state, State::Open(std::move(options), /*needs_broker=*/true));
  return Consumer(std::move(state));
}

absl::StatusOr<Consumer> Consumer::Start(ConsumerOptions options) {
  ESCROW_ASSIGN_OR_RETURN(auto state, State::Open(std::move(options), /*needs_broker=*/false));
  return Consumer(std::move(state));
}

Consumer::Consumer(std::shared_ptr<State> state) : state_(std::move(state)) {}

Consumer::Consumer(Consumer&& other) noexcept = default;

Consumer& Consumer::operator=(Consumer&& other) noexcept {
  if (this != &other) sdk::CloseAndRelease(std::exchange(state_, std::move(other.state_)));
  return *this;
}

// A copy, so that handlers that run meanwhile can still call this consumer.
Consumer::~Consumer() { sdk::CloseAndRelease(state_); }

absl::StatusOr<Subscription> Consumer::Subscribe(const std::string& topic, SubscribeOptions options,
                                                 Handler handler) {
  ESCROW_RETURN_IF_ERROR(ValidateSubscription(options, handler));
  const std::string group = GroupFor(state_->group, topic, options);
  auto subscriber = std::make_shared<sdk::Subscriber>(state_->session, group, topic,
                                                      std::move(options), std::move(handler));
  ESCROW_RETURN_IF_ERROR(sdk::ValidatePull(group, topic, subscriber->PullOf(1, milliseconds(0))));
  Pulled first;
  if (state_->needs_broker || state_->session->is_established()) {
    ESCROW_ASSIGN_OR_RETURN(first, subscriber->PullFirst());
  }
  ESCROW_RETURN_IF_ERROR(state_->Adopt(subscriber, std::move(first)));
  return Subscription(std::move(subscriber));
}

absl::StatusOr<Pulled> Consumer::Pull(const std::string& topic, const PullOptions& options) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidatePull(state_->group, topic, options));
  return sdk::Call<absl::StatusOr<Pulled>>(
      *state_->session, sdk::PullCommand(state_->group, topic, options), sdk::TakePulled);
}

absl::Status Consumer::Ack(const Receipt& receipt) { return Ack(std::span(&receipt, 1)); }

absl::Status Consumer::Ack(std::span<const Receipt> receipts) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateReceipts(receipts));
  if (receipts.empty()) return absl::OkStatus();
  return sdk::Call<absl::Status>(*state_->session, sdk::AckCommand(receipts), sdk::ReceiptsStatus);
}

absl::Status Consumer::Nack(const Receipt& receipt, std::optional<milliseconds> delay,
                            const std::string& reason) {
  return Nack(std::span(&receipt, 1), delay, reason);
}

absl::Status Consumer::Nack(std::span<const Receipt> receipts, std::optional<milliseconds> delay,
                            const std::string& reason) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateReceipts(receipts));
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateDuration("the delay", delay.value_or(milliseconds(0)), {}, sdk::kMaxRetryDelay));
  if (receipts.empty()) return absl::OkStatus();
  return sdk::Call<absl::Status>(*state_->session, sdk::NackCommand(receipts, delay, reason),
                                 sdk::ReceiptsStatus);
}

absl::Status Consumer::Reject(const Receipt& receipt, const std::string& reason) {
  return Reject(std::span(&receipt, 1), reason);
}

absl::Status Consumer::Reject(std::span<const Receipt> receipts, const std::string& reason) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateReceipts(receipts));
  if (receipts.empty()) return absl::OkStatus();
  return sdk::Call<absl::Status>(*state_->session, sdk::RejectCommand(receipts, reason),
                                 sdk::ReceiptsStatus);
}

absl::Status Consumer::Extend(const Receipt& receipt, milliseconds lease) {
  return Extend(std::span(&receipt, 1), lease);
}

absl::Status Consumer::Extend(std::span<const Receipt> receipts, milliseconds lease) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateReceipts(receipts));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateLease(lease));
  if (receipts.empty()) return absl::OkStatus();
  return sdk::Call<absl::Status>(*state_->session, sdk::ExtendCommand(receipts, lease),
                                 sdk::ReceiptsStatus);
}

absl::StatusOr<Page> Consumer::Read(const std::string& topic, const ReadOptions& options) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateName("topic", topic));
  ESCROW_RETURN_IF_ERROR(sdk::ValidatePageSize(options.max_messages, options.max_bytes));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateFilter(options.filter));
  return sdk::Call<absl::StatusOr<Page>>(*state_->session, sdk::ReadCommand(topic, options),
                                         sdk::TakePage);
}

absl::Status Consumer::Close(milliseconds timeout) { return state_->Close(timeout); }

}  // namespace escrow
