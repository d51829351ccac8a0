#include "tools/escrowctl/relay/row_event.h"

#include <xxhash.h>

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "common/request_checks.h"
#include "common/status_macros.h"
#include "nlohmann/json.hpp"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/events/json_text.h"

namespace escrow::ctl {
namespace {

// Sorted, for the digest.
using Properties = std::map<std::string, std::string>;

absl::StatusOr<std::string> TextIn(const std::string& column, const OutboxRow::Value& value) {
  if (value && !IsUtf8(*value)) return Refused("its ", column, " is not UTF-8 text");
  return value.value_or("");
}

// A string gives its text, null gives nothing, and any other value gives its JSON.
absl::StatusOr<Properties> ReadHeaders(const std::string& column, std::string_view text) {
  Properties properties;
  SkipJsonSpace(text);
  if (text.empty()) return properties;
  absl::StatusOr<std::string_view> object = TakeJsonValue(text, kDeepestData);
  if (!object.ok()) return Prefixed(object.status(), "its ", column);
  SkipJsonSpace(text);
  if (text.empty() && *object == "null") return properties;
  if (!text.empty() || !object->starts_with('{'))
    return Refused("its ", column, " is not one JSON object");
  std::string name;
  for (std::string_view value; TakeJsonMember(*object, name, value);) {
    if (value == "null") continue;
    properties[name] =
        value.starts_with('"') ? nlohmann::json::parse(value).get<std::string>() : OnOneLine(value);
  }
  return properties;
}

absl::StatusOr<Properties> PropertiesOf(const OutboxRow& row, const OutboxLayout& layout) {
  ESCROW_ASSIGN_OR_RETURN(Properties properties,
                          ReadHeaders(layout.headers, row.headers.value_or("")));
  for (std::size_t i = 0; i < row.properties.size(); ++i) {
    if (!row.properties[i]) continue;
    const std::string& name = layout.properties[i];
    ESCROW_ASSIGN_OR_RETURN(properties[name], TextIn(name, row.properties[i]));
  }
  return properties;
}

bool IsUuid(const std::string& text) {
  if (text.size() != 36) return false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool dash = at == 8 || at == 13 || at == 18 || at == 23;
    if (dash ? text[at] != '-' : !absl::ascii_isxdigit(text[at])) return false;
  }
  return true;
}

// Ids that count up start anew after a TRUNCATE or a restore, and are alike in every shard. The
// broker and the inbox would drop a new row under a used id as a duplicate.
std::uint64_t FingerprintOf(const RowHead& head, const v1::Message& message,
                            const Properties& properties) {
  if (IsUuid(NameOf(head.id))) return 0;
  // It must not change between releases, or a row that is sent again across one would go twice.
  XXH64_hash_t digest = absl::Int128Low64(head.order);
  const auto add = [&](const std::string& text) {
    digest = XXH64(text.data(), text.size(), digest);
  };
  add(message.ordering_key());
  add(message.tag());
  add(message.body());
  for (const auto& [name, value] : properties) {
    add(name);
    add(value);
  }
  return digest;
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

absl::Status CheckRowSize(const RowHead& head) {
  // Only the start of a long key is read, so its size is not known.
  if (head.key.size() > request_limits::kOrderingKey)
    return Refused("its key is over the limit of ", request_limits::kOrderingKey, " bytes");
  // In the table, text may be in a wider encoding, and JSON has escapes and spaces. What is only a
  // little too large there is checked once it has been read.
  request_limits::MessageSize size;
  if (head.payload_bytes > 2 * request_limits::kBody) size.body = head.payload_bytes;
  if (head.other_bytes > 8 * request_limits::kAttributeBytes) size.attributes = head.other_bytes;
  return AsRefusal(request_limits::CheckMessage(size));
}

absl::StatusOr<v1::Message> EventOfRow(const RowHead& head, OutboxRow row,
                                       const OutboxLayout& layout, const EventDefaults& defaults) {
  ESCROW_ASSIGN_OR_RETURN(const std::string topic, TextIn(layout.topic, row.topic));
  if (layout.needs_topic && topic.empty())
    return Refused("its ", layout.topic, " is NULL or empty");
  v1::Message message;
  message.set_topic(layout.needs_topic ? defaults.topic_prefix + topic : defaults.topic);
  ESCROW_RETURN_IF_ERROR(AsRefusal(request_limits::CheckTopicName(message.topic())));
  if (row.payload) message.set_body(*std::move(row.payload));
  ESCROW_ASSIGN_OR_RETURN(*message.mutable_tag(), TextIn(layout.type, row.type));
  message.set_ordering_key(NameOf(head.key));
  if (!message.ordering_key().empty()) message.add_keys(message.ordering_key());
  ESCROW_ASSIGN_OR_RETURN(const Properties properties, PropertiesOf(row, layout));
  message.mutable_properties()->insert(properties.begin(), properties.end());

  v1::Event& event = *message.mutable_event();
  event.set_source(defaults.source);
  event.set_id(NameOf(head.id));
  event.set_fingerprint(FingerprintOf(head, message, properties));
  event.set_type(message.tag().empty() ? message.topic() : message.tag());
  event.set_data_content_type(defaults.content_type);
  ESCROW_RETURN_IF_ERROR(AsRefusal(request_limits::CheckMessage(request_limits::SizeOf(message))));
  return message;
}

}  // namespace escrow::ctl
