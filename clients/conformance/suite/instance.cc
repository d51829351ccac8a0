#include "clients/conformance/suite/instance.h"

#include "clients/conformance/suite/settings.h"

namespace escrow::conformance {

void Link::Sever() {
  RefuseConnections();
  Cut();
}

void Link::Break() {
  Sever();
  Heal();
}

void Link::AwaitHeld(std::size_t bytes) const {
  Await("traffic at a proxy", [&] { return held_bytes() >= bytes; });
}

void Link::PassOneTurn() {
  HoldRequests();
  HoldReplies();
  holds_reply_ ? PassReplies() : PassRequests();
  holds_reply_ = !holds_reply_;
  AwaitHeld();
}

Instance::Instance(Adapter& adapter, const std::string& broker,
                   const testing::TestDatabase& database, std::string group)
    : broker_link(broker),
      work_link(database.address()),
      guard_link(database.address()),
      adapter_(adapter),
      database_(database),
      group_(std::move(group)) {
  static int count = 0;
  name_ = "c" + std::to_string(++count);
}

// No time-out runs out unless a case shortens it.
Call Instance::BeginOpen(const Json& changes) {
  Json command = Connection("open");
  command["guard"] = {{"database", testing::PortableUrl(database_.UrlVia(guard_link.address()))},
                      {"table", "escrow_guard"},
                      {"create_table", true},
                      {"prepare_timeout_ms", 60'000},
                      {"lock_timeout_ms", 60'000},
                      {"horizon_ms", kDefaultHorizonMs},
                      {"max_outbox_messages", 1'000'000},
                      {"max_outbox_bytes", 1 << 30}};
  return adapter_.Begin(With(command, changes));
}

Call Instance::BeginSubscribe(const std::string& topic, const Json& changes) {
  Json command = Connection("subscribe");
  command.update(
      {{"topic", topic}, {"concurrency", 16}, {"lease_ms", kHourMs}, {"linger_ms", kHourMs}});
  return adapter_.Begin(With(command, changes));
}

Call Instance::BeginSend(const std::vector<Json>& messages, const Json& changes) {
  return adapter_.Begin(With({{"op", "send"}, {"client", name_}, {"messages", messages}}, changes));
}

std::vector<Call> Instance::LineUpSends(const std::vector<Json>& messages) {
  broker_link.HoldRequests();
  std::vector<Call> sends;
  for (const Json& message : messages) {
    const std::size_t held = broker_link.held_bytes();
    sends.push_back(BeginSend({message}));
    broker_link.AwaitHeld(held + MessageOf(message).body().size());
  }
  return sends;
}

Call Instance::Begin(const Steps& steps, const Json& changes) {
  return adapter_.Begin(
      With({{"op", "transact"}, {"client", name_}, {"database", work_url()}, {"steps", steps}},
           changes));
}

Call Instance::Do(const std::string& op) { return adapter_.Begin({{"op", op}, {"client", name_}}); }

std::string Instance::work_url() const {
  return testing::PortableUrl(database_.UrlVia(work_link.address()));
}

Json Instance::Connection(const std::string& op) const {
  return {{"op", op},
          {"client", name_},
          {"brokers", Texts{broker_link.address()}},
          {"group", group_},
          {"request_timeout_ms", 120'000}};
}

}  // namespace escrow::conformance
