#include "broker/api/rocketmq/remoting/wire/bodies.h"

#include <simdjson.h>

#include <utility>

#include "broker/core/base/config.h"
#include "broker/core/base/validation.h"

namespace escrow::api::rocketmq::remoting {
namespace {

using Element = simdjson::dom::element;

constexpr std::size_t kMaxJsonBytes = kMiB;
constexpr std::size_t kMaxClientIdBytes = 256;

core::Refusal ParseObject(simdjson::dom::parser& parser, absl::string_view what,
                          absl::string_view json, Element& root) {
  if (auto refusal = core::ValidateLength(what, json, kMaxJsonBytes)) return refusal;
  const simdjson::padded_string padded(json.empty() ? "" : json.data(), json.size());
  if (parser.parse(padded).get(root) == simdjson::SUCCESS && root.is_object()) {
    return core::kAccepted;
  }
  return core::Refuse(v1::Error::INVALID_ARGUMENT, what, " is not a JSON object");
}

// What is missing, or of another type, counts as empty.

std::string TextOf(simdjson::simdjson_result<Element> element) {
  std::string_view text;
  return element.get(text) == simdjson::SUCCESS ? std::string(text) : "";
}

std::int64_t NumberOf(simdjson::simdjson_result<Element> element) {
  std::int64_t number = 0;
  return element.get(number) == simdjson::SUCCESS ? number : 0;
}

std::vector<Element> ItemsOf(simdjson::simdjson_result<Element> element) {
  std::vector<Element> items;
  if (simdjson::dom::array array; element.get(array) == simdjson::SUCCESS) {
    for (const Element item : array) items.push_back(item);
  }
  return items;
}

v1::Filter FilterIn(simdjson::simdjson_result<Element> subscription) {
  return FilterOf(TextOf(subscription["expressionType"]), TextOf(subscription["subString"]));
}

core::Refusal ValidateClientId(const std::string& id) {
  if (id.empty()) return core::Refuse(v1::Error::INVALID_ARGUMENT, "the request has no client id");
  return core::ValidateLength("the client id", id, kMaxClientIdBytes);
}

}  // namespace

v1::Filter FilterOf(absl::string_view type, absl::string_view expression) {
  v1::Filter filter;
  if (type == "SQL92") {
    filter.set_sql(std::string(expression));
  } else if (!expression.empty() && expression != "*") {
    filter.set_tags(std::string(expression));
  }
  return filter;
}

core::Refusal ParseHeartbeat(absl::string_view body, Heartbeat& heartbeat) {
  simdjson::dom::parser parser;
  Element root;
  if (auto refusal = ParseObject(parser, "the heartbeat", body, root)) return refusal;
  heartbeat.client_id = TextOf(root["clientID"]);
  for (const Element producer : ItemsOf(root["producerDataSet"])) {
    heartbeat.producer_groups.push_back(TextOf(producer["groupName"]));
  }
  for (const Element consumer : ItemsOf(root["consumerDataSet"])) {
    ConsumerData& data = heartbeat.consumers[TextOf(consumer["groupName"])];
    // Go's client spells it "BroadCasting".
    const std::string model = TextOf(consumer["messageModel"]);
    data.is_broadcast = model == "BROADCASTING" || model == "BroadCasting";
    for (Element each : ItemsOf(consumer["subscriptionDataSet"])) {
      Subscription& subscription = data.subscriptions[TextOf(each["topic"])];
      subscription.version = NumberOf(each["subVersion"]);
      subscription.filter = FilterIn(Element(each));
    }
  }
  return ValidateClientId(heartbeat.client_id);
}

core::Refusal ParseLockBody(absl::string_view body, LockBody& locks) {
  simdjson::dom::parser parser;
  Element root;
  if (auto refusal = ParseObject(parser, "the list of queues", body, root)) return refusal;
  locks.group = TextOf(root["consumerGroup"]);
  locks.client_id = TextOf(root["clientId"]);
  for (const Element queue : ItemsOf(root["mqSet"])) {
    const std::int64_t id = NumberOf(queue["queueId"]);
    if (!std::in_range<std::uint32_t>(id)) continue;
    locks.queues[TextOf(queue["topic"])].push_back(static_cast<std::uint32_t>(id));
  }
  if (auto refusal = core::ValidateName("consumer group", locks.group)) return refusal;
  return ValidateClientId(locks.client_id);
}

core::Refusal ParseFilterToCheck(absl::string_view body, v1::Filter& filter) {
  simdjson::dom::parser parser;
  Element root;
  if (auto refusal = ParseObject(parser, "the subscription", body, root)) return refusal;
  filter = FilterIn(root["subscriptionData"]);
  return core::kAccepted;
}

core::Refusal ParseEscapedAttributes(absl::string_view json, v1::Message& message) {
  simdjson::dom::parser parser;
  Element root;
  if (auto refusal = ParseObject(parser, "the property ESCROW_JSON", json, root)) return refusal;
  const auto take = [&](const char* name, std::string& field) {
    if (field.empty()) field = TextOf(root[name]);
  };
  take("tag", *message.mutable_tag());
  take("ordering_key", *message.mutable_ordering_key());
  if (const std::vector<Element> keys = ItemsOf(root["keys"]); !keys.empty()) {
    message.clear_keys();
    for (const Element key : keys) message.add_keys(TextOf(Element(key)));
  }
  if (simdjson::dom::object named; root["properties"].get(named) == simdjson::SUCCESS) {
    for (const auto [name, value] : named) {
      message.mutable_properties()->insert({std::string(name), TextOf(Element(value))});
    }
  }
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
