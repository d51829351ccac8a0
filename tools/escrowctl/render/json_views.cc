#include "tools/escrowctl/render/json_views.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "broker/core/filter/filter.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::ctl {
namespace {

// WAIT_REASON_NO_CHECKER gives "no_checker", and an unset value null. A value that only a newer
// broker knows is named by its number.
template <typename Enum>
Json EnumName(Enum value, const char* prefix) {
  if (value == 0) return nullptr;
  const auto* known = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value);
  if (known == nullptr) return std::to_string(value);
  return absl::AsciiStrToLower(absl::StripPrefix(known->name(), prefix));
}

Json TimeOrNull(std::int64_t unix_ms) { return unix_ms == 0 ? Json() : Json(unix_ms); }

Json Strings(const google::protobuf::RepeatedPtrField<std::string>& strings) {
  return Json::array_t(strings.begin(), strings.end());
}

Json DecisionJson(const v1::Decision& decision) {
  Json json;
  json["outcome"] = EnumName(decision.outcome(), "OUTCOME_");
  json["decider"] = EnumName(decision.decider(), "DECIDER_");
  json["by"] = decision.by();
  json["decided_at_ms"] = decision.decided_at_ms();
  json["reason"] = decision.reason();
  return json;
}

Json EventJson(const v1::Event& event) {
  Json json = {{"source", event.source()}, {"id", event.id()}, {"type", event.type()}};
  const auto add = [&](const char* name, const std::string& value) {
    if (!value.empty()) json[name] = value;
  };
  add("subject", event.subject());
  add("time", event.time());
  add("datacontenttype", event.data_content_type());
  add("dataschema", event.data_schema());
  return json;
}

Json OriginJson(const v1::Origin& origin) {
  return {{"message_id", origin.message_id()},
          {"born_at_ms", TimeOrNull(origin.born_at_ms())},
          {"born_host", origin.born_host()},
          {"compressed", origin.compressed()},
          {"trace_context", origin.trace_context()}};
}

// Its messages that are still held, each with what it waits for.
Json HeldJson(const v1::TransactionInfo& transaction) {
  Json rows = Json::array();
  for (const v1::HeldMessage& held : transaction.held()) {
    rows.push_back({{"id", MessageId(transaction.id(), held.part())},
                    {"topic", held.topic()},
                    {"deliver_at_ms", TimeOrNull(held.deliver_at_ms())},
                    {"behind", held.behind().empty() ? Json() : Json(held.behind())}});
  }
  return rows;
}

// A placement says what the commit did. Since then a held message may have been recalled or
// released.
void UpdateHeldPlacements(const v1::GetTransactionResponse& found, Json& placements) {
  // The broker cuts both lists at this length.
  constexpr int kLongestList = 1000;
  const v1::TransactionInfo& transaction = found.transaction();
  const bool knows_all =
      found.history_size() < kLongestList && transaction.held_size() < kLongestList;
  for (std::uint32_t part = 0; part < placements.size(); ++part) {
    Json& placement = placements[part];
    if (!placement.contains("held")) continue;
    const std::string id = MessageId(transaction.id(), part);
    if (std::ranges::any_of(found.history(), [&](const v1::TransactionEvent& event) {
          return event.kind() == v1::TransactionEvent::RECALLED && event.detail() == id;
        })) {
      placement.erase("held");
      placement["recalled"] = true;
    } else if (knows_all &&
               std::ranges::count(transaction.held(), part, &v1::HeldMessage::part) == 0) {
      placement["released"] = true;
    }
  }
}

// Only those that are set.
Json CheckSettingsJson(const v1::CheckSettings& settings) {
  Json json = Json::object();
  const auto add = [&](const char* name, bool is_set, const Json& value) {
    if (is_set) json[name] = value;
  };
  add("check_after_ms", settings.has_check_after_ms(), settings.check_after_ms());
  add("check_interval_ms", settings.has_check_interval_ms(), settings.check_interval_ms());
  add("check_interval_max_ms", settings.has_check_interval_max_ms(),
      settings.check_interval_max_ms());
  add("check_timeout_ms", settings.has_check_timeout_ms(), settings.check_timeout_ms());
  add("max_checks", settings.has_max_checks(), settings.max_checks());
  add("roll_back_when_exhausted", settings.has_roll_back_when_exhausted(),
      settings.roll_back_when_exhausted());
  add("rollback_grace_ms", settings.has_rollback_grace_ms(), settings.rollback_grace_ms());
  add("paused", settings.has_paused(), settings.paused());
  return json;
}

// Null unless a terminal shows the bytes just as they are.
Json TextOrNull(const std::string& bytes) {
  return Printable(bytes) == bytes ? Json(bytes) : Json();
}

}  // namespace

std::string MessageId(const std::string& transaction_id, std::uint32_t part) {
  return part == 0 ? transaction_id : absl::StrCat(transaction_id, ".", part);
}

Json ToJson(v1::TransactionState state) { return EnumName(state, "TRANSACTION_STATE_"); }

Json ToJson(v1::WaitReason reason) { return EnumName(reason, "WAIT_REASON_"); }

Json ToJson(v1::Error::Code code) { return EnumName(code, ""); }

Json ToJson(const v1::TransactionInfo& transaction) {
  Json json;
  json["id"] = transaction.id();
  json["state"] = ToJson(transaction.state());
  json["group"] = transaction.group();
  json["topics"] = Strings(transaction.topics());
  json["message_count"] = transaction.messages();
  json["ack_count"] = transaction.acks();
  json["prepared_at_ms"] = TimeOrNull(transaction.prepared_at_ms());
  json["checks"] = transaction.checks();
  json["wait_reason"] = ToJson(transaction.wait_reason());
  json["why"] = transaction.why();
  json["next_check_at_ms"] = TimeOrNull(transaction.next_check_at_ms());
  json["decision"] = transaction.has_decision() ? DecisionJson(transaction.decision()) : Json();
  json["placements"] = ToJson(transaction.placements());
  json["branch"] = transaction.branch().empty() ? Json() : Json(transaction.branch());
  return json;
}

Json ToJson(const v1::GetTransactionResponse& found) {
  Json json = ToJson(found.transaction());
  UpdateHeldPlacements(found, json["placements"]);
  json["holds_back"] = found.transaction().holds_back();
  json["held"] = HeldJson(found.transaction());
  json["messages"] = ToJson(found.messages());
  json["damaged"] = ToJson(found.damaged());
  json["history"] = ToJson(found.history());
  return json;
}

Json ToJson(const v1::BranchInfo& branch) {
  Json json;
  json["name"] = branch.name();
  json["format_id"] = branch.xid().format_id();
  json["global_id_text"] = TextOrNull(branch.xid().global_id());
  json["qualifier_text"] = TextOrNull(branch.xid().qualifier());
  json["state"] = EnumName(branch.state(), "BRANCH_STATE_");
  json["transaction_id"] = branch.transaction_id();
  json["group"] = branch.group();
  json["started_at_ms"] = TimeOrNull(branch.started_at_ms());
  json["prepared_at_ms"] = TimeOrNull(branch.prepared_at_ms());
  json["message_count"] = branch.messages();
  json["ack_count"] = branch.acks();
  json["why"] = branch.why();
  json["decision"] = branch.has_decision() ? DecisionJson(branch.decision()) : Json();
  json["contested"] = branch.contested();
  return json;
}

Json ToJson(const v1::TransactionEvent& event) {
  Json json;
  json["transaction_id"] = event.transaction_id();
  json["kind"] = EnumName(event.kind(), "");
  json["at_ms"] = event.at_ms();
  json["decider"] = EnumName(event.decider(), "DECIDER_");
  json["by"] = event.by();
  json["detail"] = event.detail();
  return json;
}

Json ToJson(const v1::Placement& placement) {
  Json json;
  json["topic"] = placement.topic();
  json["offset"] = placement.held() || placement.duplicate() || placement.dropped()
                       ? Json()
                       : Json(placement.offset());
  if (placement.held()) json["held"] = true;
  if (placement.duplicate()) json["duplicate"] = true;
  if (placement.dropped()) json["dropped"] = true;
  return json;
}

Json ToJson(const v1::StoredMessage& stored) {
  const v1::Message& message = stored.message();
  Json json;
  json["id"] = MessageId(stored.transaction_id(), stored.part());
  json["transaction_id"] = stored.transaction_id();
  json["transactional"] = stored.transactional();
  json["topic"] = message.topic();
  json["sent_at_ms"] = stored.sent_at_ms();
  json["tag"] = message.tag();
  json["keys"] = Strings(message.keys());
  json["properties"] =
      std::map<std::string, std::string>(message.properties().begin(), message.properties().end());
  json["ordering_key"] = message.ordering_key();
  json["on_rollback"] = message.on_rollback();
  json["deliver_at_ms"] = TimeOrNull(message.deliver_at_ms());
  json["expires_at_ms"] = TimeOrNull(message.expires_at_ms());
  json["event"] = message.has_event() ? EventJson(message.event()) : Json();
  json["origin"] = message.has_origin() ? OriginJson(message.origin()) : Json();
  json["size"] = message.body().size();
  if (IsUtf8(message.body())) {
    json["body"] = message.body();
  } else {
    json["body_base64"] = absl::Base64Escape(message.body());
  }
  return json;
}

Json ToJson(const v1::Delivery& delivery) {
  Json json = ToJson(delivery.stored());
  json["offset"] = delivery.offset();
  json["released_at_ms"] = delivery.released_at_ms();
  if (delivery.attempt() > 0) json["attempt"] = delivery.attempt();
  if (delivery.delivery_count() > 0) json["delivery_count"] = delivery.delivery_count();
  if (delivery.has_dead_letter_of()) json["dead_letter_of"] = ToJson(delivery.dead_letter_of());
  if (delivery.has_death()) {
    json["death"] = {{"cause", EnumName(delivery.death().cause(), "")},
                     {"attempts", delivery.death().attempts()},
                     {"reason", delivery.death().reason()}};
  }
  return json;
}

Json ToJson(const v1::DamagedMessage& damaged) {
  Json json;
  json["offset"] = damaged.offset();
  json["detail"] = damaged.detail();
  return json;
}

Json ToJson(const v1::ReadHiddenTopicResponse::Entry& entry) {
  Json json = entry.has_half() ? ToJson(entry.half()) : ToJson(entry.op());
  json["offset"] = entry.offset();
  return json;
}

Json ToJson(const v1::AttachmentInfo& owner) {
  return {{"client", owner.client().empty() ? Json() : Json(owner.client())},
          {"connected", owner.connected()},
          {"ends_in_ms", owner.connected() ? Json() : Json(owner.ends_in_ms())}};
}

Json ToJson(const v1::TopicInfo& topic) {
  Json json;
  json["name"] = topic.name();
  json["messages"] = topic.messages();
  json["first_offset"] = topic.first_offset();
  json["pending"] = topic.pending();
  json["held"] = topic.held();
  json["created_at_ms"] = TimeOrNull(topic.created_at_ms());
  json["hidden"] = topic.hidden();
  json["queues"] = topic.hidden() ? Json() : Json(topic.queues());
  json["read_queues"] = topic.hidden() ? Json() : Json(topic.read_queues());
  json["temporary"] = topic.temporary();
  json["owner"] = topic.has_owner() ? ToJson(topic.owner()) : Json();
  return json;
}

Json ToJson(const v1::GroupInfo& group) {
  Json json;
  json["group"] = group.group();
  json["topic"] = group.topic();
  json["lag"] = group.lag();
  json["oldest_unacked_at_ms"] = TimeOrNull(group.oldest_unacked_at_ms());
  json["next_offset"] = group.next_offset();
  json["leased"] = group.leased();
  json["retrying"] = group.retrying();
  json["queued"] = group.queued();
  json["unclaimed"] = group.unclaimed();
  json["waiting_pulls"] = group.waiting_pulls();
  json["expired"] = group.expired();
  json["ttl_expired"] = group.ttl_expired();
  json["skipped"] = group.skipped();
  json["by_queue"] = group.by_queue();
  json["temporary"] = group.temporary();
  json["exclusive"] = group.exclusive();
  json["attached"] = group.attached();
  json["owners"] = ToJson(group.owners());
  json["settings"] = ToJson(group.settings());
  return json;
}

Json ToJson(const v1::GroupSettings& settings) {
  Json json;
  json["let_expire"] = settings.let_expire();
  json["max_attempts"] = settings.max_attempts();
  const auto& delays = settings.back_off().delays_ms();
  json["back_off_ms"] = Json::array_t(delays.begin(), delays.end());
  json["paused"] = settings.paused();
  json["keep_unmatched"] = settings.keep_unmatched();
  return json;
}

Json ToJson(const v1::FilterInfo& info) {
  const v1::Filter& filter = info.filter();
  return {{"kind", filter.has_jms() ? "jms" : (filter.has_sql() ? "sql" : "tags")},
          {"filter", core::ExpressionOf(filter)},
          {"skipped", info.skipped()},
          {"unused_ms", info.unused_ms()}};
}

Json ToJson(const v1::Fate& fate) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json json;
  json["state"] = EnumName(fate.state(), "");
  json["why"] = fate.why();
  json["at_ms"] = TimeOrNull(fate.at_ms());
  json["until_ms"] = TimeOrNull(fate.until_ms());
  json["attempts"] = fate.attempts() == 0 ? Json() : Json(fate.attempts());
  json["consumer"] = or_null(fate.consumer());
  json["reason"] = or_null(fate.reason());
  json["filter"] = nullptr;
  if (fate.has_filter()) {
    v1::FilterInfo info;
    *info.mutable_filter() = fate.filter();
    const Json named = ToJson(info);
    json["filter"] = {{"kind", named.at("kind")}, {"filter", named.at("filter")}};
  }
  json["letter"] = fate.has_letter() ? Json(fate.letter()) : Json();
  return json;
}

Json ToJson(const v1::GroupTrace& trace) {
  Json json = {{"group", trace.group()}, {"by_queue", trace.by_queue()}};
  json.update(ToJson(trace.now()));
  json["earlier"] = ToJson(trace.earlier());
  return json;
}

Json ToJson(const v1::MessageTrace& trace) {
  const v1::Message& message = trace.message();
  Json json;
  json["id"] = trace.id();
  json["topic"] = message.topic();
  json["tag"] = message.tag();
  json["keys"] = Strings(message.keys());
  json["ordering_key"] = message.ordering_key();
  json["deliver_at_ms"] = TimeOrNull(message.deliver_at_ms());
  json["expires_at_ms"] = TimeOrNull(message.expires_at_ms());
  json["state"] = EnumName(trace.state(), "");
  json["why"] = trace.why();
  json["offset"] = trace.state() == v1::MessageTrace::RELEASED ? Json(trace.offset()) : Json();
  json["released_at_ms"] = TimeOrNull(trace.released_at_ms());
  json["groups"] = ToJson(trace.groups());
  json["groups_omitted"] = trace.groups_omitted();
  return json;
}

Json ToJson(const v1::TransactionTrace& trace) {
  Json json = ToJson(trace.transaction());
  json.erase("placements");
  json["history"] = ToJson(trace.history());
  json["messages"] = ToJson(trace.messages());
  return json;
}

Json ToJson(const v1::ProducerGroupInfo& group) {
  Json members = Json::array();
  for (const v1::ProducerGroupInfo::Member& member : group.members()) {
    members.push_back({{"id", member.producer_id()},
                       {"name", member.name()},
                       {"answers_checks", member.answers_checks()}});
  }
  Json json;
  json["group"] = group.group();
  json["undecided"] = group.undecided();
  json["connected"] = group.connected();
  json["checkers"] = group.checkers();
  json["members"] = members;
  json["settings"] = CheckSettingsJson(group.settings());
  json["overrides"] = CheckSettingsJson(group.overrides());
  return json;
}

Json ToJson(const v1::AuditEntry& entry) {
  Json json;
  json["number"] = entry.number();
  json["at_ms"] = entry.at_ms();
  json["last_at_ms"] = std::max(entry.at_ms(), entry.last_at_ms());
  json["by"] = entry.by();
  json["access_key"] = entry.access_key().empty() ? Json() : Json(entry.access_key());
  json["action"] = entry.action();
  json["targets"] = Strings(entry.targets());
  json["count"] = entry.count();
  json["detail"] = entry.detail();
  json["reason"] = entry.reason();
  return json;
}

Json ToJson(const v1::Pause& pause) {
  Json json;
  json["checks"] = pause.checks();
  json["delivery"] = pause.delivery();
  json["by"] = pause.by();
  json["reason"] = pause.reason();
  return json;
}

Json ToJson(const v1::Finding& finding, std::int64_t now_ms) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const std::int64_t age_ms = std::max<std::int64_t>(now_ms - finding.oldest_at_ms(), 0);
  const std::string age =
      finding.oldest_at_ms() == 0 ? "" : ", the oldest " + AsAge(age_ms) + " old";
  return {
      {"code", EnumName(finding.kind(), "")},     {"severity", EnumName(finding.severity(), "")},
      {"group", or_null(finding.group())},        {"topic", or_null(finding.topic())},
      {"node", or_null(finding.node())},          {"count", finding.count()},
      {"message", finding.summary() + age + "."}, {"remedy", finding.remedy()},
      {"detail", or_null(finding.detail())}};
}

Json ToJson(const v1::GetStatusResponse& status) {
  const v1::GetStatusResponse::Storage& storage = status.storage();
  Json json;
  json["healthy"] = !status.has_refusal() && !status.pause().checks() && !status.pause().delivery();
  json["version"] = status.version();
  json["topics"] = status.topics();
  json["undecided"] = status.undecided();
  json["storage"] = {{"log_bytes", storage.log_bytes()},
                     {"retention_ms", storage.retention_ms()},
                     {"retention_bytes",
                      storage.retention_bytes() == 0 ? Json() : Json(storage.retention_bytes())},
                     {"free_bytes", storage.free_bytes()},
                     {"reserve_bytes", storage.reserve_bytes()},
                     {"held_by", storage.held_by().empty() ? Json() : Json(storage.held_by())}};
  json["refusal"] = nullptr;
  if (status.has_refusal()) {
    json["refusal"] = {{"code", ToJson(status.refusal().code())},
                       {"message", status.refusal().message()}};
  }
  json["pause"] = ToJson(status.pause());
  return json;
}

const char* ActivityOf(const v1::GroupInfo& group, const v1::Pause& pause) {
  if (pause.delivery() || group.settings().paused()) return "paused";
  if (group.lag() == 0) return "caught up";
  if (group.leased() > 0) return "consuming";
  const bool is_pulling = group.waiting_pulls() > 0 || group.has_consumer();
  if (group.unclaimed() > 0 && is_pulling) return "unclaimed";
  if (group.retrying() + group.queued() >= group.lag()) return "retrying";
  return is_pulling ? "consuming" : "idle";
}

std::string AsActivity(const Json& activity) {
  if (activity == "unclaimed") return "waiting for a consumer with another filter";
  return activity == "idle" ? "no consumer is pulling" : AsText(activity);
}

}  // namespace escrow::ctl
