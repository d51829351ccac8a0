#include "tools/escrowctl/relay/row_event.h"

#include "absl/strings/escaping.h"
#include "common/status_macros.h"
#include "tools/escrowctl/events/message_limits.h"
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/text.h"

namespace escrow::ctl {
namespace {

absl::StatusOr<std::string> TextIn(const std::string& column, const OutboxRow::Value& value) {
  if (value && !IsUtf8(*value)) return Refused("its ", column, " is not UTF-8 text");
  return value.value_or("");
}

}  // namespace

std::string NameOf(const std::string& id_or_key) {
  if (IsUtf8(id_or_key) && id_or_key.find('\0') == std::string::npos) return id_or_key;
  std::string hex = absl::BytesToHexString(id_or_key);
  if (id_or_key.size() == 16) {
    for (const std::size_t at : {20, 16, 12, 8}) hex.insert(at, "-");
  }
  return hex;
}

absl::StatusOr<v1::Message> EventOfRow(const OutboxRow& row, const OutboxLayout& layout,
                                       const EventDefaults& defaults) {
  if (row.oversized) return BodyTooLarge();
  ESCROW_ASSIGN_OR_RETURN(const std::string topic, TextIn(layout.topic, row.topic));
  if (layout.needs_topic && topic.empty())
    return Refused("its ", layout.topic, " is NULL or empty");
  v1::Message message;
  message.set_topic(layout.needs_topic ? defaults.topic_prefix + topic : defaults.topic);
  message.set_body(row.payload.value_or(""));
  ESCROW_ASSIGN_OR_RETURN(*message.mutable_tag(), TextIn(layout.type, row.type));
  message.set_ordering_key(NameOf(row.key.value_or("")));
  if (!message.ordering_key().empty()) message.add_keys(message.ordering_key());
  for (std::size_t i = 0; i < row.properties.size(); ++i) {
    if (!row.properties[i]) continue;
    const std::string& name = layout.properties[i];
    ESCROW_ASSIGN_OR_RETURN((*message.mutable_properties())[name], TextIn(name, row.properties[i]));
  }

  v1::Event& event = *message.mutable_event();
  event.set_source(defaults.source);
  event.set_id(NameOf(row.id));
  event.set_type(message.tag().empty() ? message.topic() : message.tag());
  event.set_data_content_type(defaults.content_type);
  ESCROW_RETURN_IF_ERROR(CheckLimits(message));
  return message;
}

}  // namespace escrow::ctl
