#include "broker/api/rocketmq/grpc/settings.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "broker/core/base/config.h"

namespace escrow::api::rocketmq {
namespace {

using UserAgent = rmq::Settings::UserAgent;

constexpr std::int32_t kSendAttempts = 3;
constexpr core::Millis kFirstSendPause{10};
constexpr core::Millis kLongestSendPause = std::chrono::seconds(1);
// A push consumer's shutdown waits for its poll. Python reads whole seconds only.
constexpr core::Millis kPushPollTime = std::chrono::seconds(5);

void SetExponential(rmq::RetryPolicy& policy, core::Millis first, core::Millis longest) {
  rmq::RetryPolicy::Exponential& backoff = *policy.mutable_exponential_backoff();
  *backoff.mutable_initial() = ToDuration(first);
  *backoff.mutable_max() = ToDuration(longest);
  backoff.set_multiplier(2);
}

}  // namespace

void CompleteProducerSettings(rmq::Settings& settings) {
  settings.mutable_metric()->set_on(false);
  settings.mutable_publishing()->set_max_body_size(core::limits::kBody);
  settings.mutable_publishing()->set_validate_message_type(true);
  settings.mutable_backoff_policy()->set_max_attempts(kSendAttempts);
  SetExponential(*settings.mutable_backoff_policy(), kFirstSendPause, kLongestSendPause);
}

void CompleteConsumerSettings(const v1::GroupSettings& group, rmq::Settings& settings) {
  settings.mutable_metric()->set_on(false);
  rmq::Settings::Subscription& subscription = *settings.mutable_subscription();
  // The core hands out one message of a message group at a time, so no client need keep order.
  subscription.set_fifo(false);
  subscription.set_receive_batch_size(core::limits::kDefaultPullMessages);
  *subscription.mutable_long_polling_timeout() = ToDuration(kPushPollTime);

  constexpr std::uint32_t kNoLimit = std::numeric_limits<std::int32_t>::max();
  rmq::RetryPolicy& policy = *settings.mutable_backoff_policy();
  policy.Clear();
  policy.set_max_attempts(static_cast<std::int32_t>(
      group.max_attempts() == 0 ? kNoLimit : std::min(group.max_attempts(), kNoLimit)));
  std::vector<core::Millis> delays(group.back_off().delays_ms().begin(),
                                   group.back_off().delays_ms().end());
  if (delays.empty()) delays.emplace_back(std::chrono::seconds(1));
  // Node understands only this form, and Python only the other.
  if (settings.user_agent().language() == UserAgent::NODE_JS) {
    return SetExponential(policy, delays.front(), delays.back());
  }
  for (const core::Millis delay : delays) {
    *policy.mutable_customized_backoff()->add_next() = ToDuration(delay);
  }
}

std::uint32_t ChecksInFlightFor(const rmq::Settings& settings) {
  const UserAgent::Language language = settings.user_agent().language();
  // The others run their checker for one half after the other.
  return language == UserAgent::NODE_JS || language == UserAgent::GOLANG ? 64 : 8;
}

}  // namespace escrow::api::rocketmq
