#include "escrow/consumer.h"

#include <limits>
#include <mutex>
#include <utility>

#include "common/status_macros.h"
#include "consumer-sdk/src/commands.h"
#include "consumer-sdk/src/subscriber.h"
#include "sdk-common/src/blocking.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session.h"
#include "sdk-common/src/validate.h"

namespace escrow {
namespace {

using std::chrono::milliseconds;

absl::Status ValidateBatchSize(std::uint32_t max_messages, std::uint32_t max_bytes) {
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateCount("max_messages", max_messages, 1, sdk::kMaxPullMessages));
  return sdk::ValidateCount("max_bytes", max_bytes, 1, sdk::kMaxPullBytes);
}

absl::Status ValidateLease(milliseconds lease, milliseconds least = milliseconds(1)) {
  return sdk::ValidateDuration("the lease", lease, least, sdk::kMaxLease);
}

absl::Status ValidateReceipts(std::span<const Receipt> receipts) {
  constexpr std::size_t kMaxReceiptBytes = 1024;
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateCount("the number of receipts", receipts.size(), 0, sdk::kMaxReceipts));
  for (const Receipt& receipt : receipts) {
    ESCROW_RETURN_IF_ERROR(sdk::ValidateText("a receipt", receipt.token, kMaxReceiptBytes));
  }
  return absl::OkStatus();
}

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
  return ValidateLease(options.lease, kShortestRenewableLease);
}

// Waits for the reply, and gives what `take` makes of it.
template <typename Result, typename Take>
Result Call(sdk::Session& session, sdk::Request request, Take take) {
  return sdk::Await<Result>([&](auto done) {
    request.done = [done, take](const absl::StatusOr<v1::Reply*>& reply) {
      done(reply.ok() ? Result(take(**reply)) : Result(reply.status()));
    };
    return session.Submit(std::move(request)).status();
  });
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

  // Refuses new subscriptions, and gives those that there are.
  std::vector<std::shared_ptr<sdk::Subscriber>> StopAdopting() {
    const std::lock_guard lock(mutex);
    closed = true;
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
    const auto alive = StopAdopting();
    for (const auto& subscriber : alive) subscriber->StopPulling();
    for (const auto& subscriber : alive) subscriber->AwaitHandlers();
    const sdk::Clock::time_point deadline = sdk::CloseDeadline(timeout);
    absl::Status status;
    for (const auto& subscriber : alive) status.Update(subscriber->AwaitBroker(deadline));
    status.Update(session->Close(deadline));
    return status;
  }

  std::string group;
  std::shared_ptr<sdk::Session> session;

  std::mutex mutex;
  std::vector<std::weak_ptr<sdk::Subscriber>> subscribers;
  bool closed = false;
};

absl::StatusOr<Consumer> Consumer::Connect(ConsumerOptions options) {
  ESCROW_RETURN_IF_ERROR(sdk::RefuseOnIoThread());
  ESCROW_RETURN_IF_ERROR(sdk::ValidateConnection(options.brokers, options.connection));
  auto state = std::make_shared<State>();
  state->group = std::move(options.group);
  state->session =
      std::make_shared<sdk::Session>(std::move(options.brokers), std::move(options.connection));
  ESCROW_RETURN_IF_ERROR(state->session->Connect());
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
  const std::uint32_t concurrency = options.concurrency;
  auto subscriber = std::make_shared<sdk::Subscriber>(state_->session, state_->group, topic,
                                                      std::move(options), std::move(handler));
  // The first pull is made here, so that the caller hears of a bad name and the start is fixed.
  ESCROW_ASSIGN_OR_RETURN(Pulled first,
                          Pull(topic, subscriber->PullOf(concurrency, milliseconds(0))));
  ESCROW_RETURN_IF_ERROR(state_->Adopt(subscriber, std::move(first)));
  return Subscription(std::move(subscriber));
}

absl::StatusOr<Pulled> Consumer::Pull(const std::string& topic, const PullOptions& options) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateName("the consumer group", state_->group));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateName("the topic", topic));
  ESCROW_RETURN_IF_ERROR(ValidateBatchSize(options.max_messages, options.max_bytes));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateDuration("the wait", options.wait, {}, sdk::kMaxPullWait));
  ESCROW_RETURN_IF_ERROR(ValidateLease(options.lease));
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateText("the filter", options.filter.expression, sdk::kMaxFilterBytes));
  return Call<absl::StatusOr<Pulled>>(
      *state_->session, sdk::PullCommand(state_->group, topic, options), sdk::TakePulled);
}

absl::Status Consumer::Ack(const Receipt& receipt) { return Ack(std::span(&receipt, 1)); }

absl::Status Consumer::Ack(std::span<const Receipt> receipts) {
  ESCROW_RETURN_IF_ERROR(ValidateReceipts(receipts));
  if (receipts.empty()) return absl::OkStatus();
  return Call<absl::Status>(*state_->session, sdk::AckCommand(receipts), sdk::ReceiptsStatus);
}

absl::Status Consumer::Nack(const Receipt& receipt, std::optional<milliseconds> delay) {
  return Nack(std::span(&receipt, 1), delay);
}

absl::Status Consumer::Nack(std::span<const Receipt> receipts, std::optional<milliseconds> delay) {
  ESCROW_RETURN_IF_ERROR(ValidateReceipts(receipts));
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateDuration("the delay", delay.value_or(milliseconds(0)), {}, sdk::kMaxRetryDelay));
  if (receipts.empty()) return absl::OkStatus();
  return Call<absl::Status>(*state_->session, sdk::NackCommand(receipts, delay),
                            sdk::ReceiptsStatus);
}

absl::Status Consumer::Reject(const Receipt& receipt) { return Reject(std::span(&receipt, 1)); }

absl::Status Consumer::Reject(std::span<const Receipt> receipts) {
  ESCROW_RETURN_IF_ERROR(ValidateReceipts(receipts));
  if (receipts.empty()) return absl::OkStatus();
  return Call<absl::Status>(*state_->session, sdk::RejectCommand(receipts), sdk::ReceiptsStatus);
}

absl::Status Consumer::Extend(const Receipt& receipt, milliseconds lease) {
  return Extend(std::span(&receipt, 1), lease);
}

absl::Status Consumer::Extend(std::span<const Receipt> receipts, milliseconds lease) {
  ESCROW_RETURN_IF_ERROR(ValidateReceipts(receipts));
  ESCROW_RETURN_IF_ERROR(ValidateLease(lease));
  if (receipts.empty()) return absl::OkStatus();
  return Call<absl::Status>(*state_->session, sdk::ExtendCommand(receipts, lease),
                            sdk::ReceiptsStatus);
}

absl::StatusOr<Page> Consumer::Read(const std::string& topic, const ReadOptions& options) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateName("the topic", topic));
  ESCROW_RETURN_IF_ERROR(ValidateBatchSize(options.max_messages, options.max_bytes));
  return Call<absl::StatusOr<Page>>(*state_->session, sdk::ReadCommand(topic, options),
                                    sdk::TakePage);
}

absl::Status Consumer::Close(milliseconds timeout) { return state_->Close(timeout); }

}  // namespace escrow
