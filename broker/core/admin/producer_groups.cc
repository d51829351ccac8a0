#include "broker/core/admin/producer_groups.h"

#include <map>

#include "broker/core/base/validation.h"
#include "broker/core/transactions/check_policy.h"

namespace escrow::core {
namespace {

void DescribeChecks(const State& state, const Config& config, v1::ProducerGroupInfo& info) {
  const auto own = state.check_settings.find(info.group());
  if (own != state.check_settings.end()) *info.mutable_overrides() = own->second;
  const CheckPolicy policy = CheckPolicyOf(state, config, info.group());
  v1::CheckSettings& settings = *info.mutable_settings();
  settings.set_check_after_ms(ToMillis(policy.after));
  settings.set_check_interval_ms(ToMillis(policy.interval));
  settings.set_check_interval_max_ms(ToMillis(policy.interval_max));
  settings.set_check_timeout_ms(ToMillis(policy.timeout));
  settings.set_max_checks(policy.max_checks);
  settings.set_roll_back_when_exhausted(policy.roll_back_when_exhausted);
  settings.set_paused(policy.paused);
  settings.set_rollback_grace_ms(ToMillis(policy.rollback_grace));
}

absl::btree_set<absl::string_view> NamesOfProducerGroups(const State& state,
                                                         const Sessions& sessions) {
  absl::btree_set<absl::string_view> names;
  for (const auto& [id, producer] : state.producers) {
    if (sessions.StreamOf(id)) names.insert(producer.group);
  }
  for (const auto& [name, group] : state.transactions.groups()) names.insert(name);
  for (const auto& [name, settings] : state.check_settings) names.insert(name);
  return names;
}

Refusal ValidateChecks(const v1::CheckSettings& settings) {
  for (const std::uint32_t ms : {settings.check_after_ms(), settings.check_interval_ms(),
                                 settings.check_interval_max_ms(), settings.check_timeout_ms()}) {
    ESCROW_RETURN_IF_REFUSED(ValidateDuration("a check-back setting", ms, limits::kCheckWait));
  }
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the grace of a rollback", settings.rollback_grace_ms(),
                                            limits::kRollbackGrace));
  if ((settings.has_check_interval_ms() && settings.check_interval_ms() == 0) ||
      (settings.has_check_interval_max_ms() && settings.check_interval_max_ms() == 0) ||
      (settings.has_check_timeout_ms() && settings.check_timeout_ms() == 0) ||
      (settings.has_max_checks() && settings.max_checks() == 0)) {
    return Refuse(v1::Error::INVALID_ARGUMENT,
                  "the intervals, the time-out and the number of checks must be above 0");
  }
  if (settings.has_check_interval_max_ms() &&
      settings.check_interval_ms() > settings.check_interval_max_ms()) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "the check interval may not be over its maximum");
  }
  return kAccepted;
}

}  // namespace

Refusal ProducerGroupAdmin::ListProducerGroups(const v1::ListProducerGroupsRequest& request,
                                               Call& call) {
  int page_size = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageSize(request.page_size(), page_size));
  v1::ListProducerGroupsResponse& response = *call.reply.mutable_list_producer_groups();
  const absl::btree_set<absl::string_view> names = NamesOfProducerGroups(state_, sessions_);
  std::map<absl::string_view, v1::ProducerGroupInfo*> listed;
  for (auto next = names.lower_bound(request.page_token()); next != names.end(); ++next) {
    if (!request.group().empty() && request.group() != *next) continue;
    if (!call.MayList("", *next)) continue;
    if (response.groups_size() == page_size) {
      response.set_next_page_token(std::string(*next));
      break;
    }
    listed[*next] = response.add_groups();
  }
  DescribeProducerGroups(listed);
  return kAccepted;
}

Refusal ProducerGroupAdmin::ConfigureProducerGroup(const v1::ConfigureProducerGroupRequest& request,
                                                   Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("producer group", request.group()));
  const auto& configured = state_.check_settings;
  const auto before = configured.find(request.group());
  if (before == configured.end() && configured.size() >= config_.max_producers) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", config_.max_producers,
                  " producer groups with settings; reset some");
  }
  records::Record record;
  record.mutable_checks_configured()->set_group(request.group());
  v1::CheckSettings& settings = *record.mutable_checks_configured()->mutable_settings();
  if (before != configured.end()) {
    request.reset() ? settings.set_paused(before->second.paused())
                    : settings.CopyFrom(before->second);
  }
  settings.MergeFrom(request.settings());
  settings.DiscardUnknownFields();
  if (!settings.paused()) settings.clear_paused();
  ESCROW_RETURN_IF_REFUSED(ValidateChecks(settings));
  if (request.reset() || request.settings().ByteSizeLong() > 0) writer_.Write(record);
  DescribeProducerGroups(
      {{request.group(), call.reply.mutable_configure_producer_group()->mutable_group()}});
  return kAccepted;
}

void ProducerGroupAdmin::DescribeProducerGroups(
    const std::map<absl::string_view, v1::ProducerGroupInfo*>& groups) {
  for (const auto& [name, info] : groups) {
    info->set_group(std::string(name));
    const ProducerGroup* waiting = state_.transactions.FindGroup(name);
    info->set_undecided(waiting != nullptr ? waiting->undecided : 0);
    info->set_checkers(static_cast<std::uint32_t>(checkers_.MembersOf(info->group()).size()));
    DescribeChecks(state_, config_, *info);
  }
  for (const auto& [id, producer] : state_.producers) {
    const std::optional<SessionId> stream = sessions_.StreamOf(id);
    const auto group = stream ? groups.find(producer.group) : groups.end();
    if (group == groups.end()) continue;
    v1::ProducerGroupInfo& info = *group->second;
    info.set_connected(info.connected() + 1);
    if (info.members_size() == limits::kListedMembers) continue;
    v1::ProducerGroupInfo::Member& member = *info.add_members();
    member.set_producer_id(ToString(id));
    member.set_name(sessions_.Get(*stream).name);
    member.set_answers_checks(checkers_.Contains(*stream));
  }
}

}  // namespace escrow::core
