#include "escrow/subscription.h"

#include <utility>

#include "common/request_limits.h"
#include "consumer-sdk/src/consuming/subscriber.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/uuid.h"

namespace escrow {

std::string NewTemporaryTopicName() { return request_limits::kTemporaryPrefix + sdk::RandomUuid(); }

Subscription::Subscription(std::shared_ptr<sdk::Subscriber> subscriber)
    : subscriber_(std::move(subscriber)) {}

Subscription::Subscription(Subscription&& other) noexcept = default;

Subscription& Subscription::operator=(Subscription&& other) noexcept {
  if (this != &other)
    sdk::CloseAndRelease(std::exchange(subscriber_, std::move(other.subscriber_)));
  return *this;
}

Subscription::~Subscription() { sdk::CloseAndRelease(subscriber_); }

absl::Status Subscription::Close(std::chrono::milliseconds timeout) {
  return subscriber_->Close(timeout);
}

absl::Status Subscription::status() const { return subscriber_->status(); }

}  // namespace escrow
