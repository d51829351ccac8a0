// Lets the conformance suite drive the C++ SDK. ../README.md has the protocol.
#include <atomic>
#include <cstdlib>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <thread>

#include "absl/strings/escaping.h"
#include "common/status_macros.h"
#include "escrow/consumer.h"
#include "escrow/database_url.h"
#include "escrow/guard.h"
#include "escrow/inbox.h"

namespace escrow::conformance {
namespace {

using Json = nlohmann::json;
using Millis = std::chrono::milliseconds;

struct Client {
  std::optional<Producer> producer;
  std::optional<Guard> guard;
  std::optional<Consumer> consumer;
  std::optional<Subscription> subscription;
};

struct Held {
  std::optional<Delivery> delivery;
  std::promise<Json> resumed;
};

// What commands on different threads share, by name.
template <typename Value>
class Registry {
 public:
  void Add(const Json& name, std::shared_ptr<Value> value) {
    const std::lock_guard lock(mutex_);
    values_[name] = std::move(value);
  }
  std::shared_ptr<Value> Get(const Json& name) {
    const std::lock_guard lock(mutex_);
    return values_.at(name);
  }
  std::shared_ptr<Value> Take(const Json& name) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Value> value = values_.at(name);
    values_.erase(name);
    return value;
  }

 private:
  std::mutex mutex_;
  std::map<Json, std::shared_ptr<Value>> values_;
};

Registry<Client> clients;
Registry<Held> holds;
thread_local TraceContext current_trace;

void Write(const Json& line) {
  static std::mutex mutex;
  const std::string text = line.dump(-1, ' ', false, Json::error_handler_t::replace);
  const std::lock_guard lock(mutex);
  std::cout << text << '\n' << std::flush;
}

// Gives the `resume` command.
Json Hold(const Json& command, Json event, std::optional<Delivery> delivery = {}) {
  static std::atomic<int> tokens = 0;
  const auto held = std::make_shared<Held>(Held{.delivery = std::move(delivery)});
  std::future<Json> resumed = held->resumed.get_future();
  event["ref"] = command.at("ref");
  event["token"] = ++tokens;
  holds.Add(event["token"], held);
  Write(event);
  return resumed.get();
}

Millis MillisOf(const Json& number) { return Millis(number.get<std::int64_t>()); }

Message MessageOf(const Json& json) {
  Message message{.topic = json.at("topic"),
                  .tag = json.at("tag"),
                  .keys = json.at("keys"),
                  .properties = json.at("properties"),
                  .ordering_key = json.at("ordering_key")};
  absl::Base64Unescape(json.at("body").get<std::string>(), &message.body);
  if (json.contains("deliver_at_ms")) message.deliver_at.emplace(MillisOf(json["deliver_at_ms"]));
  if (json.contains("expires_at_ms")) message.expires_at.emplace(MillisOf(json["expires_at_ms"]));
  if (json.contains("ttl_ms")) message.time_to_live = MillisOf(json["ttl_ms"]);
  if (json.contains("event")) {
    const Json& event = json["event"];
    message.event = Event{.source = event.at("source"),
                          .id = event.at("id"),
                          .type = event.at("type"),
                          .fingerprint = std::stoull(event.at("fingerprint").get<std::string>())};
  }
  return message;
}

Json JsonOf(const Message& message) {
  Json json = {{"topic", message.topic},
               {"body", absl::Base64Escape(message.body)},
               {"tag", message.tag},
               {"keys", message.keys},
               {"properties", message.properties},
               {"ordering_key", message.ordering_key}};
  if (message.expires_at)
    json["expires_at_ms"] = message.expires_at->time_since_epoch() / Millis(1);
  if (const std::optional<Event>& event = message.event) {
    json["event"] = {{"source", event->source},
                     {"id", event->id},
                     {"type", event->type},
                     {"fingerprint", std::to_string(event->fingerprint)}};
  }
  return json;
}

ConnectionOptions ConnectionOf(const Json& command) {
  return {.request_timeout = MillisOf(command.at("request_timeout_ms")),
          .access_key = command.value("access_key", ""),
          .secret = command.value("secret", ""),
          .tls = {.ca_file = command.value("ca_file", "")},
          .trace_context = [] { return current_trace; }};
}

Inbox InboxOf(const Json& command) {
  return Inbox({.group = command.at("group"), .horizon = MillisOf(command.at("horizon_ms"))});
}

absl::Status RunSteps(const Json& command, Database& db, Transaction* transaction) {
  for (const Json& step : command.at("steps")) {
    if (step.contains("sql")) ESCROW_RETURN_IF_ERROR(db.Execute(step["sql"]).status());
    if (step.contains("try_sql")) db.Execute(step["try_sql"]).IgnoreError();
    if (step.contains("send")) ESCROW_RETURN_IF_ERROR(transaction->Send(MessageOf(step["send"])));
    if (step.contains("hold")) Hold(command, {});
    if (step.contains("fail")) return absl::InternalError(step["fail"].get<std::string>());
  }
  return absl::OkStatus();
}

absl::Status Report(const Outcome& outcome, Json& reply) {
  reply = {{"id", outcome.id}, {"repeated", outcome.repeated}};
  if (outcome.kind == Outcome::Kind::kUnknown) reply["outcome"] = "unknown";
  if (outcome.kind == Outcome::Kind::kNotDone) reply["outcome"] = "not_done";
  return outcome.status;
}

absl::Status Open(const Json& command, Json& /*reply*/) {
  const auto client = std::make_shared<Client>();
  ESCROW_ASSIGN_OR_RETURN(client->producer, Producer::Start({.brokers = command.at("brokers"),
                                                             .group = command.at("group"),
                                                             .connection = ConnectionOf(command)}));
  if (command.contains("guard")) {
    const Json& guard = command["guard"];
    GuardOptions options;
    options.connect = [url = guard.at("database").get<std::string>()] { return OpenDatabase(url); };
    options.table = guard.at("table");
    options.create_table = guard.at("create_table");
    options.prepare_timeout = MillisOf(guard.at("prepare_timeout_ms"));
    options.lock_timeout = MillisOf(guard.at("lock_timeout_ms"));
    options.horizon = MillisOf(guard.at("horizon_ms"));
    options.max_outbox_messages = guard.at("max_outbox_messages");
    options.max_outbox_bytes = guard.at("max_outbox_bytes");
    ESCROW_ASSIGN_OR_RETURN(client->guard, Guard::Attach(*client->producer, options));
  }
  clients.Add(command.at("client"), client);
  return absl::OkStatus();
}

absl::Status Send(const Json& command, Json& reply) {
  std::vector<Message> messages;
  for (const Json& message : command.at("messages")) messages.push_back(MessageOf(message));
  ESCROW_ASSIGN_OR_RETURN(
      const Sent sent, clients.Get(command.at("client"))->producer->SendBatch(std::move(messages)));
  reply["id"] = sent.id;
  return absl::OkStatus();
}

absl::Status Transact(const Json& command, Json& reply) {
  ESCROW_ASSIGN_OR_RETURN(const auto db, OpenDatabase(command.at("database")));
  RunOptions options;
  const std::string isolation = command.value("isolation", "");
  if (isolation == "repeatable_read") options.isolation = Isolation::kRepeatableRead;
  if (isolation == "serializable") options.isolation = Isolation::kSerializable;
  const auto work = [&](Transaction& transaction) { return RunSteps(command, *db, &transaction); };
  return Report(clients.Get(command.at("client"))->guard->Run(*db, work, options), reply);
}

absl::Status Backlog(const Json& command, Json& reply) {
  ESCROW_ASSIGN_OR_RETURN(const OutboxBacklog backlog,
                          clients.Get(command.at("client"))->guard->Backlog());
  reply = {{"messages", backlog.messages}, {"bytes", backlog.bytes}, {"refused", backlog.refused}};
  return absl::OkStatus();
}

absl::Status Prune(const Json& command, Json& /*reply*/) {
  return clients.Get(command.at("client"))->guard->Prune().status();
}

Disposition Handle(const Json& command, const Delivery& delivery) {
  const TraceContext trace = delivery.trace_context();
  const Json event = {
      {"id", delivery.id()},
      {"attempt", delivery.attempt()},
      {"delivery_count", delivery.delivery_count()},
      {"message", JsonOf(delivery.message())},
      {"trace", {{"traceparent", trace.traceparent}, {"tracestate", trace.tracestate}}}};
  const Json resume = Hold(command, event, delivery);
  const std::string then = resume.at("then");
  if (then == "throw") throw std::runtime_error(resume.at("reason").get<std::string>());
  if (then == "retry") return Retry(MillisOf(resume.at("delay_ms")));
  return then == "ack" ? Ack() : Reject(resume.at("reason").get<std::string>());
}

absl::Status Subscribe(const Json& command, Json& reply) {
  const auto client = std::make_shared<Client>();
  ESCROW_ASSIGN_OR_RETURN(client->consumer, Consumer::Start({.brokers = command.at("brokers"),
                                                             .group = command.at("group"),
                                                             .connection = ConnectionOf(command)}));
  SubscribeOptions options{.concurrency = command.at("concurrency"),
                           .lease = MillisOf(command.at("lease_ms"))};
  if (command.contains("tags")) options.filter = Filter::Tags(command["tags"]);
  if (command.contains("sql")) options.filter = Filter::Sql(command["sql"]);
  if (command.contains("jms")) options.filter = Filter::Jms(command["jms"]);
  options.filter.leave_unmatched = command.value("leave_unmatched", false);
  options.return_on_disconnect = command.value("return_on_disconnect", false);
  options.exclusive = command.value("exclusive", false);
  options.temporary = command.value("temporary", false);
  options.linger = MillisOf(command.at("linger_ms"));
  const std::string topic = command.value("topic", NewTemporaryTopicName());
  reply["topic"] = topic;
  const auto handler = [command](const Delivery& delivery) { return Handle(command, delivery); };
  ESCROW_ASSIGN_OR_RETURN(client->subscription,
                          client->consumer->Subscribe(topic, options, handler));
  clients.Add(command.at("client"), client);
  return absl::OkStatus();
}

absl::Status Wait(const Json& command, Json& /*reply*/) {
  const std::shared_ptr<Client> client = clients.Get(command.at("client"));
  while (client->subscription->status().ok()) std::this_thread::sleep_for(Millis(10));
  return client->subscription->status();
}

absl::Status RunInbox(const Json& command, Json& reply) {
  ESCROW_ASSIGN_OR_RETURN(const auto db, OpenDatabase(command.at("database")));
  const Delivery delivery = holds.Get(command.at("token"))->delivery.value();
  const Inbox inbox = InboxOf(command);
  if (!command.contains("client")) {
    return Report(inbox.Run(*db, delivery, [&] { return RunSteps(command, *db, nullptr); }), reply);
  }
  const auto work = [&](Transaction& transaction) { return RunSteps(command, *db, &transaction); };
  return Report(inbox.Run(*clients.Get(command["client"])->guard, *db, delivery, work), reply);
}

absl::Status PruneInbox(const Json& command, Json& /*reply*/) {
  ESCROW_ASSIGN_OR_RETURN(const auto db, OpenDatabase(command.at("database")));
  return InboxOf(command).Prune(*db).status();
}

absl::Status Resume(const Json& command, Json& /*reply*/) {
  holds.Take(command.at("token"))->resumed.set_value(command);
  return absl::OkStatus();
}

absl::Status Close(const Json& command, Json& /*reply*/) {
  const std::shared_ptr<Client> client = clients.Take(command.at("client"));
  client->guard.reset();
  return client->producer ? client->producer->Close() : client->consumer->Close();
}

void Serve(const Json& command) {
  static const std::map<std::string, absl::Status (*)(const Json&, Json&)> kOperations = {
      {"open", Open},         {"send", Send},
      {"transact", Transact}, {"backlog", Backlog},
      {"prune", Prune},       {"subscribe", Subscribe},
      {"inbox", RunInbox},    {"prune_inbox", PruneInbox},
      {"resume", Resume},     {"close", Close},
      {"wait", Wait}};
  if (command.contains("trace")) {
    current_trace = {.traceparent = command["trace"].at("traceparent"),
                     .tracestate = command["trace"].at("tracestate")};
  }
  Json reply = Json::object();
  const absl::Status status = kOperations.at(command.at("op"))(command, reply);
  const char* failure = IsOutcomeUnknown(status) ? "unknown" : "not_done";
  reply.emplace("outcome", status.ok() ? "ok" : failure);
  if (!status.ok()) reply["error"] = std::string(status.message());
  reply["ref"] = command.at("ref");
  Write(reply);
}

}  // namespace
}  // namespace escrow::conformance

int main() {
  using escrow::conformance::Json;
  // Reading must not flush the output, which other threads write.
  std::cin.tie(nullptr);
  escrow::conformance::Write({{"databases", {"postgresql", "mysql", "sqlite"}}});
  for (std::string line; std::getline(std::cin, line);) {
    std::thread(escrow::conformance::Serve, Json::parse(line)).detach();
  }
  std::_Exit(0);
}
