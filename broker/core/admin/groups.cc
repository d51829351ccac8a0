#include "broker/core/admin/groups.h"

#include "broker/core/base/validation.h"
#include "broker/core/delivery/recent_filters.h"
#include "broker/core/delivery/retries.h"

namespace escrow::core {

Refusal SetPause(const State& state, Writer& writer, LongPolls& polls,
                 const v1::SetPauseRequest& request, Call& call) {
  records::Record record;
  records::Paused& paused = *record.mutable_paused() = state.paused;
  v1::Pause& pause = *paused.mutable_pause();
  if (request.has_checks()) pause.set_checks(request.checks());
  if (request.has_delivery()) pause.set_delivery(request.delivery());
  pause.set_by(request.operator_name());
  pause.set_reason(request.reason());
  if (paused.rewound() && !pause.delivery()) {
    paused.set_rewound(false);
    paused.set_receipt_salt(writer.NewSalt());
  }
  // Those who were waiting pull again, and so find the new state.
  polls.EndAllWaits();
  writer.Write(record);
  *call.reply.mutable_set_pause()->mutable_pause() = pause;
  return kAccepted;
}

Refusal ForgetFilter(const State& state, Writer& writer, Timers& timers, const LongPolls& polls,
                     const QueuePulls& queue_pulls, const v1::ForgetFilterRequest& request,
                     Call& call) {
  const Subscription* subscription = state.subscriptions.Find(request.group(), request.topic());
  if (subscription == nullptr) return RefuseUnknownGroup(request.group(), request.topic());
  const std::optional<std::size_t> rank = FindFilter(*subscription, request.filter());
  if (!rank) {
    return Refuse(v1::Error::INVALID_FILTER, "consumer group ", request.group(),
                  " has not recently used the filter ", Quote(request.filter()), " on topic ",
                  request.topic(), "; `escrowctl group show` lists those that it has");
  }
  const v1::Filter& filter = subscription->filters[*rank].filter();
  if (polls.IsWaiting(subscription->id, filter) || queue_pulls.IsWaiting(*subscription, filter)) {
    return Refuse(v1::Error::IN_USE, "a consumer of group ", request.group(),
                  " is pulling with that filter; stop it first");
  }
  records::Record record;
  record.mutable_filters_changed()->set_subscription(Raw(subscription->id));
  record.mutable_filters_changed()->add_forgotten(static_cast<std::uint32_t>(*rank));
  writer.Write(record);
  timers.delivery.Wake(subscription->id);
  call.reply.mutable_forget_filter();
  return kAccepted;
}

Refusal ConfigureGroup(const State& state, Writer& writer, const Config& config, Timers& timers,
                       const v1::ConfigureGroupRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", request.group()));
  const auto& delays = request.settings().back_off().delays_ms();
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of back-off steps", delays.size(), limits::kBackOffSteps));
  for (const std::uint32_t delay : delays) {
    ESCROW_RETURN_IF_REFUSED(ValidateDuration("a back-off step", delay, limits::kLease));
  }
  const auto& configured = state.group_settings;
  if (!configured.contains(request.group()) && configured.size() >= config.max_subscriptions) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ",
                  config.max_subscriptions, " consumer groups with settings; raise --max-groups");
  }
  records::Record record;
  record.mutable_group_configured()->set_group(request.group());
  v1::GroupSettings& settings = *record.mutable_group_configured()->mutable_settings();
  settings = state.SettingsOf(request.group());
  if (request.settings().has_back_off()) settings.clear_back_off();
  settings.MergeFrom(request.settings());
  settings.DiscardUnknownFields();
  if (!settings.paused()) settings.clear_paused();
  if (request.settings().ByteSizeLong() > 0) writer.Write(record);
  for (const Subscription* subscription : state.subscriptions.OfGroup(request.group())) {
    timers.delivery.Wake(subscription->id);
  }
  *call.reply.mutable_configure_group()->mutable_settings() =
      EffectiveSettings(state, request.group());
  return kAccepted;
}

v1::GroupSettings EffectiveSettings(const State& state, const std::string& group) {
  v1::GroupSettings settings = state.SettingsOf(group);
  const RetryPolicy policy(state.SettingsOf(group));
  settings.set_let_expire(settings.let_expire());
  settings.set_paused(settings.paused());
  settings.set_keep_unmatched(settings.keep_unmatched());
  settings.set_max_attempts(policy.max_attempts);
  settings.mutable_back_off()->mutable_delays_ms()->Assign(policy.delays_ms.begin(),
                                                           policy.delays_ms.end());
  return settings;
}

}  // namespace escrow::core
