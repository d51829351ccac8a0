// The broker's durable state. Rules see it as const, and change it by writing a record.
#pragma once

#include "broker/core/state/attachments.h"
#include "broker/core/state/audit_trail.h"
#include "broker/core/state/branches.h"
#include "broker/core/state/held.h"
#include "broker/core/state/producers.h"
#include "broker/core/state/subscriptions.h"
#include "broker/core/state/topics.h"
#include "broker/core/state/transactions.h"

namespace escrow::core {

struct State {
  Topics topics;
  Producers producers;
  // The producers that are not fenced, by group and transactional id.
  std::map<std::pair<std::string, std::string>, ProducerId> instances;
  Transactions transactions;
  Branches branches;
  Held held;
  Subscriptions subscriptions;
  Attachments attachments;
  // Only what operators have set; see SettingsOf().
  absl::btree_map<std::string, v1::GroupSettings> group_settings;
  // By producer group; see CheckPolicyOf().
  absl::btree_map<std::string, v1::CheckSettings> check_settings;
  AuditTrail audit;
  records::Paused paused;
  // Nothing before this is needed any more.
  LogPosition floor{};

  const v1::GroupSettings& SettingsOf(absl::string_view group) const {
    const auto found = group_settings.find(group);
    return found == group_settings.end() ? v1::GroupSettings::default_instance() : found->second;
  }

  // A group's own dead letters stay until an operator says otherwise.
  bool LetsExpire(const Subscription& subscription) const {
    return SettingsOf(subscription.group).let_expire() && !subscription.has_own_dead_letters();
  }

  // A temporary topic that has lost its owner; see attachments/reaper.h.
  bool HasEnded(const Topic& topic) const {
    return topic.is_temporary() && attachments.OwnersOf({.topic = topic.name}).empty();
  }

  bool IsDeliveryPaused(absl::string_view group) const {
    return paused.pause().delivery() || SettingsOf(group).paused();
  }

  const Producer* FindProducer(ProducerId id) const {
    const auto found = producers.find(id);
    return found == producers.end() ? nullptr : &found->second;
  }
};

}  // namespace escrow::core
