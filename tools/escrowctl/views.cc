#include "tools/escrowctl/views.h"

#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/text.h"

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

}  // namespace

Json ToJson(v1::TransactionState state) { return EnumName(state, "TRANSACTION_STATE_"); }

Json ToJson(const v1::TransactionInfo& transaction) {
  Json json;
  json["id"] = transaction.id();
  json["state"] = ToJson(transaction.state());
  json["group"] = transaction.group();
  json["topics"] = Strings(transaction.topics());
  json["message_count"] = transaction.messages();
  json["prepared_at_ms"] = TimeOrNull(transaction.prepared_at_ms());
  json["checks"] = transaction.checks();
  json["wait_reason"] = EnumName(transaction.wait_reason(), "WAIT_REASON_");
  json["why"] = transaction.why();
  json["next_check_at_ms"] = TimeOrNull(transaction.next_check_at_ms());
  json["decision"] = transaction.has_decision() ? DecisionJson(transaction.decision()) : Json();
  json["placements"] = ToJson(transaction.placements());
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
  json["offset"] = placement.offset();
  return json;
}

Json ToJson(const v1::StoredMessage& stored) {
  const v1::Message& message = stored.message();
  Json json;
  json["id"] = stored.part() == 0 ? stored.transaction_id()
                                  : absl::StrCat(stored.transaction_id(), ".", stored.part());
  json["transaction_id"] = stored.transaction_id();
  json["transactional"] = stored.transactional();
  json["topic"] = message.topic();
  json["sent_at_ms"] = stored.sent_at_ms();
  json["tag"] = message.tag();
  json["keys"] = Strings(message.keys());
  json["properties"] =
      std::map<std::string, std::string>(message.properties().begin(), message.properties().end());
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

Json ToJson(const v1::TopicInfo& topic) {
  Json json;
  json["name"] = topic.name();
  json["messages"] = topic.messages();
  json["first_offset"] = topic.first_offset();
  json["pending"] = topic.pending();
  json["created_at_ms"] = TimeOrNull(topic.created_at_ms());
  json["hidden"] = topic.hidden();
  return json;
}

Json ToJson(const v1::GroupInfo& group) {
  Json json;
  json["group"] = group.group();
  json["topic"] = group.topic();
  json["lag"] = group.lag();
  json["next_offset"] = group.next_offset();
  json["leased"] = group.leased();
  json["retrying"] = group.retrying();
  json["waiting_pulls"] = group.waiting_pulls();
  json["expired"] = group.expired();
  json["settings"] = ToJson(group.settings());
  return json;
}

Json ToJson(const v1::GroupSettings& settings) {
  Json json;
  json["let_expire"] = settings.let_expire();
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
    json["refusal"] = {{"code", EnumName(status.refusal().code(), "")},
                       {"message", status.refusal().message()}};
  }
  json["pause"] = ToJson(status.pause());
  return json;
}

std::string AsBody(const Json& message) {
  if (message.contains("body")) return AsText(message.at("body"));
  return "base64:" + AsText(message.at("body_base64"));
}

std::string AsBodyPreview(const Json& message) {
  constexpr std::size_t kPreviewCharacters = 200;
  return Shortened(AsBody(message), kPreviewCharacters);
}

std::string AsPlacements(const Json& placements) {
  return absl::StrJoin(placements, ", ", [](std::string* text, const Json& placement) {
    absl::StrAppend(text, AsText(placement.at("topic")), " at offset ",
                    AsText(placement.at("offset")));
  });
}

Columns GroupColumns() {
  return {{"GROUP", "group"},           {"TOPIC", "topic"},       {"LAG", "lag"},
          {"LEASED", "leased"},         {"RETRYING", "retrying"}, {"NEXT", "next_offset"},
          {"WAITING", "waiting_pulls"}, {"EXPIRED", "expired"}};
}

Columns GroupSettingsFields() { return {{"Let expire", "let_expire"}}; }

void DamageTally::Add(const google::protobuf::RepeatedPtrField<v1::DamagedMessage>& messages) {
  for (const v1::DamagedMessage& message : messages) {
    Remark(absl::StrCat("Offset ", message.offset(), " is damaged: ", message.detail()));
    ++count_;
  }
}

absl::Status DamageTally::status() const {
  if (count_ == 0) return absl::OkStatus();
  return Refused("the broker could not read ", count_, " of the messages from its disk.");
}

}  // namespace escrow::ctl
