#include "sdk-common/src/wire.h"

#include <string>
#include <utility>

namespace escrow::sdk {

std::chrono::system_clock::time_point TimeFromWire(std::int64_t unix_ms) {
  return std::chrono::system_clock::time_point(std::chrono::milliseconds(unix_ms));
}

void MoveToWire(Message message, v1::Message& wire) {
  wire.set_topic(std::move(message.topic));
  wire.set_body(std::move(message.body));
  if (!message.tag.empty()) wire.set_tag(std::move(message.tag));
  for (std::string& key : message.keys) wire.add_keys(std::move(key));
  for (auto& [name, value] : message.properties) {
    (*wire.mutable_properties())[name] = std::move(value);
  }
}

StoredMessage TakeFromWire(v1::StoredMessage& wire) {
  v1::Message& content = *wire.mutable_message();
  StoredMessage stored;
  stored.topic = std::move(*content.mutable_topic());
  stored.body = std::move(*content.mutable_body());
  stored.tag = content.tag();
  for (std::string& key : *content.mutable_keys()) stored.keys.push_back(std::move(key));
  for (const auto& [name, value] : content.properties()) stored.properties.emplace(name, value);
  stored.transaction_id = std::move(*wire.mutable_transaction_id());
  stored.part = wire.part();
  stored.sent_at = TimeFromWire(wire.sent_at_ms());
  stored.transactional = wire.transactional();
  return stored;
}

std::vector<Placement> TakeFromWire(google::protobuf::RepeatedPtrField<v1::Placement>& wire) {
  std::vector<Placement> placements;
  placements.reserve(wire.size());
  for (v1::Placement& placement : wire) {
    placements.push_back(
        {.topic = std::move(*placement.mutable_topic()), .offset = placement.offset()});
  }
  return placements;
}

}  // namespace escrow::sdk
