#include "clients/conformance/suite/messages.h"

#include <chrono>
#include <map>
#include <stdexcept>

#include "absl/strings/escaping.h"

namespace escrow::conformance {

std::int64_t NowMs() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

Json With(Json object, const Json& changes) {
  if (!changes.is_null()) object.merge_patch(changes);
  return object;
}

Json JsonOf(const v1::Message& message) {
  Json json = {
      {"topic", message.topic()},     {"body", absl::Base64Escape(message.body())},
      {"tag", message.tag()},         {"keys", Texts(message.keys().begin(), message.keys().end())},
      {"properties", Json::object()}, {"ordering_key", message.ordering_key()}};
  for (const auto& [name, value] : message.properties()) json["properties"][name] = value;
  if (message.deliver_at_ms() != 0) json["deliver_at_ms"] = message.deliver_at_ms();
  if (message.expires_at_ms() != 0) json["expires_at_ms"] = message.expires_at_ms();
  if (message.has_event()) {
    json["event"] = {{"source", message.event().source()},
                     {"id", message.event().id()},
                     {"type", message.event().type()},
                     {"fingerprint", std::to_string(message.event().fingerprint())}};
  }
  return json;
}

v1::Message MessageOf(const Json& json) {
  // An adapter may write null for what is missing or empty.
  const Json fields = With(Json::object(), json);
  v1::Message message;
  message.set_topic(fields.value("topic", ""));
  if (!absl::Base64Unescape(fields.value("body", ""), message.mutable_body())) {
    throw std::runtime_error("a body is not base64");
  }
  message.set_tag(fields.value("tag", ""));
  for (const std::string& key : fields.value("keys", Texts())) message.add_keys(key);
  const auto properties = fields.value("properties", std::map<std::string, std::string>());
  message.mutable_properties()->insert(properties.begin(), properties.end());
  message.set_ordering_key(fields.value("ordering_key", ""));
  message.set_deliver_at_ms(fields.value("deliver_at_ms", std::int64_t{0}));
  message.set_expires_at_ms(fields.value("expires_at_ms", std::int64_t{0}));
  if (fields.contains("event")) {
    v1::Event& event = *message.mutable_event();
    event.set_source(fields["event"].value("source", ""));
    event.set_id(fields["event"].value("id", ""));
    event.set_type(fields["event"].value("type", ""));
    event.set_fingerprint(std::stoull(fields["event"].value("fingerprint", "0")));
  }
  return message;
}

std::string BinaryBody(std::size_t size) {
  std::string body(size, '\0');
  for (std::size_t i = 0; i < size; ++i) body[i] = static_cast<char>(255 - (i % 256));
  return body;
}

Json Traced() { return {{"trace", {{"traceparent", kTraceParent}, {"tracestate", kTraceState}}}}; }

Steps operator+(Steps steps, const Json& last) {
  steps.push_back(last);
  return steps;
}

}  // namespace escrow::conformance
