#include "tools/escrowctl/render/formats.h"

#include "absl/strings/str_join.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::ctl {
namespace {

std::string AsDurations(const Json& list) {
  return absl::StrJoin(list, ",",
                       [](std::string* text, const Json& ms) { *text += AsDuration(ms); });
}

std::string AsPaused(const Json& settings) { return AsText(settings.at("paused")); }

// The broker does not know what the consumers of a group that reads by queue hold.
std::string IfLeases(const Json& group, const char* key) {
  return group.at("by_queue") == true ? "-" : AsText(group.at(key));
}

std::string AsLeased(const Json& group) { return IfLeases(group, "leased"); }

std::string AsQueued(const Json& group) { return IfLeases(group, "queued"); }

std::string AsExpired(const Json& group) {
  return AsText(group.at("expired").get<std::uint64_t>() +
                group.at("ttl_expired").get<std::uint64_t>());
}

std::string AsWayOfReading(const Json& by_queue) { return by_queue == true ? "queue" : "lease"; }

std::string AsLimit(const Json& limit) { return limit == 0 ? "no limit" : AsText(limit); }

std::string AsKindOfGroup(const Json& group) {
  if (group.at("temporary") == true)
    return group.at("exclusive") == true ? "temporary, exclusive" : "temporary";
  return group.at("exclusive") == true ? "exclusive" : "";
}

}  // namespace

std::string AsBody(const Json& message) {
  if (message.contains("body")) return AsText(message.at("body"));
  return "base64:" + AsText(message.at("body_base64"));
}

std::string AsBodyPreview(const Json& message) {
  constexpr std::size_t kPreviewCharacters = 200;
  return Shortened(AsBody(message), kPreviewCharacters);
}

std::string AsPlacement(const Json& placement) {
  const std::string topic = AsText(placement.at("topic"));
  if (placement.contains("recalled")) return topic + " (recalled before it was due)";
  if (placement.contains("released")) return topic + " (released after a wait)";
  if (placement.contains("held")) return topic + " (held for its time or its ordering key)";
  if (placement.contains("duplicate")) return topic + " (dropped as a duplicate event)";
  if (placement.contains("dropped")) return topic + " (dropped: it was for the other outcome)";
  return topic + " at offset " + AsText(placement.at("offset"));
}

std::string AsPlacements(const Json& placements) {
  return absl::StrJoin(placements, ", ", [](std::string* text, const Json& placement) {
    *text += AsPlacement(placement);
  });
}

std::string AsOwner(const Json& owner) {
  std::string client = owner.at("client").is_null() ? "a consumer from before the restart"
                                                    : AsText(owner.at("client"));
  if (owner.at("connected") == true) return client;
  return client + " (disconnected; it has " + AsAge(owner.at("ends_in_ms")) + " to come back)";
}

Columns GroupColumns() {
  return {{"GROUP", "group"},
          {"TOPIC", "topic"},
          {"LAG", "lag"},
          {"LEASED", "", AsLeased},
          {"RETRYING", "retrying"},
          {"QUEUED", "", AsQueued},
          {"UNCLAIMED", "unclaimed"},
          {"NEXT", "next_offset"},
          {"WAITING", "waiting_pulls"},
          {"EXPIRED", "", AsExpired},
          {"PAUSED", "settings", AsPaused},
          {"READS BY", "by_queue", AsWayOfReading},
          {"KIND", "", AsKindOfGroup}};
}

Columns GroupSettingsFields() {
  return {{"Let expire", "let_expire"},
          {"Keep unmatched", "keep_unmatched"},
          {"Max attempts", "max_attempts", AsLimit},
          {"Back-off", "back_off_ms", AsDurations},
          {"Paused", "paused"}};
}

}  // namespace escrow::ctl
