#include "sdk-common/src/wire.h"

#include <algorithm>
#include <string>
#include <utility>

namespace escrow::sdk {
namespace {

void MoveToWire(Event event, v1::Event& wire) {
  wire.set_source(std::move(event.source));
  wire.set_id(std::move(event.id));
  wire.set_type(std::move(event.type));
  wire.set_subject(std::move(event.subject));
  wire.set_time(std::move(event.time));
  wire.set_data_content_type(std::move(event.data_content_type));
  wire.set_data_schema(std::move(event.data_schema));
  wire.set_fingerprint(event.fingerprint);
}

// As a Unix time. A long time to live would not fit in the clock's own unit.
std::optional<std::chrono::milliseconds> ExpiryOf(const Message& message) {
  const auto since_epoch = [](std::chrono::system_clock::time_point time) {
    return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch());
  };
  std::optional<std::chrono::milliseconds> expiry;
  if (message.expires_at) expiry = since_epoch(*message.expires_at);
  if (!message.time_to_live) return expiry;
  const std::chrono::milliseconds now = since_epoch(std::chrono::system_clock::now());
  const auto end = now + std::min(*message.time_to_live, std::chrono::milliseconds::max() - now);
  return std::min(expiry.value_or(end), end);
}

}  // namespace

std::chrono::system_clock::time_point TimeFromWire(std::int64_t unix_ms) {
  // Some times come from other clients, and may lie beyond the clock's range.
  constexpr auto kLimit =
      std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::duration::max());
  return std::chrono::system_clock::time_point(
      std::clamp(std::chrono::milliseconds(unix_ms), -kLimit, kLimit));
}

void MoveToWire(Message message, v1::Message& wire) {
  wire.set_topic(std::move(message.topic));
  wire.set_body(std::move(message.body));
  if (!message.tag.empty()) wire.set_tag(std::move(message.tag));
  for (std::string& key : message.keys) wire.add_keys(std::move(key));
  for (auto& [name, value] : message.properties) {
    (*wire.mutable_properties())[name] = std::move(value);
  }
  if (!message.ordering_key.empty()) wire.set_ordering_key(std::move(message.ordering_key));
  if (message.event) MoveToWire(*std::move(message.event), *wire.mutable_event());
  wire.set_on_rollback(message.on_rollback);
  if (message.deliver_at) {
    wire.set_deliver_at_ms(
        std::chrono::ceil<std::chrono::milliseconds>(message.deliver_at->time_since_epoch())
            .count());
  }
  if (const std::optional<std::chrono::milliseconds> expiry = ExpiryOf(message)) {
    wire.set_expires_at_ms(expiry->count());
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
  stored.ordering_key = content.ordering_key();
  stored.for_rollback = content.on_rollback();
  if (content.deliver_at_ms() != 0) stored.deliver_at = TimeFromWire(content.deliver_at_ms());
  if (content.expires_at_ms() != 0) stored.expires_at = TimeFromWire(content.expires_at_ms());
  if (content.has_event()) {
    const v1::Event& event = content.event();
    stored.event = {event.source(),      event.id(),         event.type(),
                    event.subject(),     event.time(),       event.data_content_type(),
                    event.data_schema(), event.fingerprint()};
  }
  if (content.has_origin()) {
    const v1::Origin& origin = content.origin();
    stored.origin = {origin.message_id(), TimeFromWire(origin.born_at_ms()), origin.born_host(),
                     origin.compressed(), origin.trace_context()};
  }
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
    placements.push_back({.topic = std::move(*placement.mutable_topic()),
                          .offset = placement.offset(),
                          .held = placement.held(),
                          .duplicate = placement.duplicate(),
                          .dropped = placement.dropped()});
  }
  return placements;
}

}  // namespace escrow::sdk
