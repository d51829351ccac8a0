#include "escrow/subscription.h"

#include <utility>

#include "consumer-sdk/src/subscriber.h"
#include "sdk-common/src/blocking.h"

namespace escrow {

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

}  // namespace escrow
