#include "clients/conformance/suite/fixture.h"

#include <algorithm>
#include <iostream>

#include "escrow/inbox.h"

namespace escrow::conformance {
namespace {

// Kept from case to case, and made anew after a failure.
struct Shared {
  std::optional<testing::BrokerProcess> broker;
  bool has_usual_flags = false;
  std::shared_ptr<testing::TestDatabase> postgres;
  std::set<const Adapter*> warm;
};

Shared shared;

// PostgreSQL takes long to make a database.
std::shared_ptr<testing::TestDatabase> EmptyDatabase(Dialect dialect) {
  if (dialect != Dialect::kPostgres) return std::make_shared<testing::TestDatabase>(dialect);
  if (!shared.postgres) shared.postgres = std::make_shared<testing::TestDatabase>(dialect);
  return shared.postgres;
}

}  // namespace

Adapter& Subject() {
  static Adapter adapter(settings.adapter);
  return adapter;
}

Adapter& Peer() {
  static Adapter adapter(settings.peer);
  return adapter;
}

std::vector<Dialect> Supported(std::vector<Dialect> dialects) {
  std::erase_if(dialects, [](Dialect dialect) {
    return dialect != Dialect::kPostgres &&
           !(Subject().Supports(dialect) && Peer().Supports(dialect));
  });
  return dialects;
}

void StopShared() {
  shared.broker.reset();
  Subject().Stop();
  Peer().Stop();
}

bool AtSomePace(const std::function<bool(std::int64_t timeout_ms)>& attempt) {
  return attempt(500) || attempt(2'500) || attempt(12'500);
}

Conformance::Conformance(Dialect which) : dialect(which) {
  static int count = 0;
  topic = absl::StrCat("orders-", ++count);
  group = absl::StrCat("shop-", count);
}

void Conformance::SetUp() {
  database = EmptyDatabase(dialect);
  db = database->Connect();
  ASSERT_TRUE(db->SetLockTimeout(testing::kPatience).ok());
  if (dialect == Dialect::kSqlite) Query("PRAGMA journal_mode = WAL");
  if (dialect == Dialect::kPostgres) {
    Query("SET client_min_messages = warning");
    Query("DROP SCHEMA public CASCADE");
    Query("CREATE SCHEMA public");
  }
  // Nothing here would stop an order from being placed twice.
  Query("CREATE TABLE orders (label VARCHAR(100))");
  ASSERT_TRUE(Inbox({.group = group}).CreateTable(*db).ok());

  if (shared.has_usual_flags && broker().running()) {
    inspector.emplace(Texts{broker().address()});
  } else {
    RestartBroker();
  }
  for (Adapter* adapter : {&Subject(), &Peer()}) {
    if (!adapter->started()) {
      shared.warm.erase(adapter);
      adapter->Start();
    }
    // A runtime that has yet to load its code may miss its first connection's time-out.
    if (!shared.warm.insert(adapter).second) continue;
    WarmUp(Open({{"guard", nullptr}}, *adapter));
    adapter->Reset();
  }
  instances_.clear();
}

void Conformance::TearDown() {
  for (Instance& instance : instances_) {
    for (Link* link : {&instance.broker_link, &instance.work_link, &instance.guard_link}) {
      link->Heal();
    }
  }
  for (Adapter* adapter : {&Subject(), &Peer()}) {
    try {
      if (!HasFailure()) adapter->Reset();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }
  if (!HasFailure()) return;
  for (Adapter* adapter : {&Subject(), &Peer()}) {
    adapter->Kill();
    std::cout << (adapter == &Peer() ? "The peer" : "The adapter") << "'s standard error:\n"
              << adapter->log();
    adapter->Reset();
  }
  shared.broker.reset();
  shared.has_usual_flags = false;
  shared.postgres.reset();
}

testing::BrokerProcess& Conformance::broker() { return shared.broker.value(); }

void Conformance::RestartBroker(const Texts& flags, const ConnectionOptions& connection) {
  Texts all = {"--check-after=1h", "--check-interval=100ms", "--check-interval-max=100ms",
               "--check-timeout=1m", "--max-checks=1000"};
  all.insert(all.end(), flags.begin(), flags.end());
  inspector.reset();
  shared.has_usual_flags = flags.empty();
  if (shared.broker) {
    if (broker().started()) broker().Kill();
    broker().Start(all);
  } else {
    shared.broker.emplace(all);
  }
  inspector.emplace(Texts{broker().address()}, connection);
}

void Conformance::WipeBroker() {
  broker().Kill();
  std::filesystem::remove_all(broker().data_dir());
  RestartBroker();
}

Instance& Conformance::NewInstance(Adapter& adapter) {
  return instances_.emplace_back(adapter, broker().address(), *database, group);
}

Instance& Conformance::Open(const Json& changes, Adapter& adapter) {
  Instance& instance = NewInstance(adapter);
  instance.BeginOpen(changes).Wait().OrThrow();
  return instance;
}

Instance& Conformance::OpenWithoutGuard(const Json& changes) {
  Json all = With(Json::object(), changes);
  all["guard"] = nullptr;
  return Open(all);
}

Instance& Conformance::OpenAway(const Json& changes, Adapter& adapter) {
  Instance& instance = NewInstance(adapter);
  instance.broker_link.Sever();
  instance.BeginOpen(changes).Wait().OrThrow();
  return instance;
}

Call Conformance::Subscribe(const Json& changes, Adapter& adapter) {
  const Call subscription = NewInstance(adapter).BeginSubscribe(topic, changes);
  subscription.Wait().OrThrow();
  return subscription;
}

void Conformance::BreakBrokerLinks() {
  for (Instance& instance : instances_) instance.broker_link.Break();
}

Json Conformance::InboxCommand(const std::string& op) const {
  return {{"op", op},
          {"database", testing::PortableUrl(database->url())},
          {"group", group},
          {"horizon_ms", kDefaultHorizonMs}};
}

Call Conformance::Handle(const Hold& delivery, const Steps& steps, const Json& changes) const {
  Json command = InboxCommand("inbox");
  command.update({{"token", delivery.event.at("token")}, {"steps", steps}});
  return delivery.adapter->Begin(With(command, changes));
}

Json Conformance::Order(const std::string& label, const std::string& ordering_key) const {
  v1::Message message;
  message.set_topic(topic);
  message.set_body(label);
  message.set_ordering_key(ordering_key);
  return JsonOf(message);
}

Json Conformance::Record(const std::string& label) {
  return SqlStep("INSERT INTO orders VALUES ('" + label + "')");
}

Steps Conformance::Place(const std::string& label, const std::string& ordering_key) const {
  return {Record(label), SendStep(Order(label, ordering_key))};
}

std::vector<Json> Conformance::Series(std::size_t size) const {
  std::vector<Json> messages;
  for (char letter = 'a'; letter < 'i'; ++letter)
    messages.push_back(Order(std::string(size, letter)));
  return messages;
}

std::vector<Json> Conformance::OddMessages() const {
  const Json event = {
      {"source", "/läden/1"}, {"id", "№ 7"}, {"type", "placed"}, {"fingerprint", "0"}};
  return {With(Order(BinaryBody(700), "a b/ü'\"\\%:*+!()~_.-😀"),
               {{"tag", "grün"},
                {"expires_at_ms", 4'102'444'800'123},
                {"keys", Texts{"k1", "ключ", "😀"}},
                {"properties", {{"région", "O'Hare \"\\\n"}, {"empty", ""}}}}),
          Order(""), With(Order("event", std::string(256, '?')), {{"event", event}}),
          With(Order("fingerprint"),
               {{"event", With(event, {{"fingerprint", "18446744073709551557"}})}})};
}

std::string Conformance::Publish(const std::vector<Json>& messages) {
  std::vector<v1::Message> encoded(messages.size());
  std::ranges::transform(messages, encoded.begin(), MessageOf);
  return inspector->Send(encoded);
}

void Conformance::WarmUp(Instance& instance) const { instance.Send({Elsewhere()}).OrThrow(); }

Stalled Conformance::Stall(Instance& instance, Step step, const std::string& label) {
  WarmUp(instance);
  Stalled stalled{.call = instance.Begin(Place(label) + HoldStep())};
  const Hold work = stalled.call.NextHold();
  if (step == Step::kWork) return stalled;

  Link& link = instance.broker_link;
  const Texts others = inspector->Undecided(topic);
  link.HoldRequests();
  work.Resume();
  link.AwaitHeld(64);
  if (step == Step::kPrepareSent) return stalled;

  link.HoldReplies();
  link.PassRequests();
  stalled.id = AwaitPrepare(others);
  EXPECT_FALSE(HasOrder(label)) << "It committed before the broker had confirmed the prepare.";
  if (step == Step::kPrepared) return stalled;

  if (step == Step::kCommitSent) {
    instance.work_link.HoldRequests();
    link.Heal();
    instance.work_link.AwaitHeld();
    return stalled;
  }
  link.HoldRequests();
  link.PassReplies();
  Await("the COMMIT", [&] { return HasOrder(label); });
  if (step == Step::kCommitted) return stalled;

  link.HoldReplies();
  link.PassRequests();
  Await("the decision",
        [&] { return inspector->StateOf(stalled.id) == v1::TRANSACTION_STATE_COMMITTED; });
  return stalled;
}

Call Conformance::LoseReplyToPrepare(const std::string& label, Adapter& adapter) {
  Instance& instance = Open(GuardWith({{"prepare_timeout_ms", 1500}}), adapter);
  WarmUp(instance);
  const Texts others = inspector->Undecided(topic);
  instance.broker_link.DiscardReplies();
  // Or its drainer would come back on a new stream, once a ping has failed.
  instance.broker_link.RefuseConnections();
  const Call placing = instance.Begin(Place(label));
  AwaitPrepare(others);
  return placing;
}

// A count would not do, since the others may be decided meanwhile.
std::string Conformance::AwaitPrepare(const Texts& others) {
  std::string prepared;
  Await("the prepare", [&] {
    for (const std::string& id : inspector->Undecided(topic)) {
      if (std::ranges::count(others, id) == 0) prepared = id;
    }
    return !prepared.empty();
  });
  return prepared;
}

std::string Conformance::LeaveHalf(const std::string& label, bool committed) {
  std::string id = inspector->Prepare(MessageOf(Order(label)), group, DatabaseId());
  if (committed) Query("INSERT INTO escrow_guard VALUES (?, ?)", {id, absl::StrCat(NowMs())});
  return id;
}

v1::TransactionState Conformance::Check(const std::string& id) {
  inspector->CheckNow(id);
  return AwaitAnswer(id);
}

v1::TransactionState Conformance::AwaitAnswer(const std::string& id) {
  v1::GetTransactionResponse shown;
  Await("the answer to a check", [&] {
    shown = inspector->Show(id);
    return shown.transaction().has_decision() ||
           std::ranges::count(shown.history(), v1::TransactionEvent::UNKNOWN,
                              &v1::TransactionEvent::kind) > 0;
  });
  return shown.transaction().state();
}

Texts Conformance::Query(const std::string& sql, const Texts& parameters) {
  const SqlResult result = db->Execute(sql, parameters).value();
  Texts column;
  for (const SqlResult::Row& row : result.rows) column.push_back(row.at(0).value_or("NULL"));
  return column;
}

std::int64_t Conformance::Number(const std::string& sql, const Texts& parameters) {
  const Texts found = Query(sql, parameters);
  if (found.size() != 1) throw std::runtime_error("not exactly one row for " + sql);
  return std::stoll(found[0]);
}

bool Conformance::HasOrder(const std::string& label) {
  return Number("SELECT COUNT(*) FROM orders WHERE label = ?", {label}) > 0;
}

std::string Conformance::DatabaseId() {
  return Query("SELECT SUBSTR(id, 11) FROM escrow_guard WHERE id LIKE '#database %'").at(0);
}

bool Conformance::OutboxWasUsed() {
  if (dialect == Dialect::kPostgres)
    return Number("SELECT COUNT(last_value) FROM pg_sequences") > 0;
  if (dialect == Dialect::kSqlite) {
    return Number("SELECT COUNT(*) FROM escrow_guard WHERE id = '#outbox'") > 0;
  }
  return Number(
             "SELECT auto_increment FROM information_schema.tables "
             "WHERE table_schema = DATABASE() AND table_name = 'escrow_guard_outbox'") > 1;
}

void Conformance::AwaitBacklog(Instance& instance) {
  Await("the backlog's figures to match the table", [&] {
    const Json figures = instance.Do("backlog").Wait().OrThrow().fields;
    const auto matches = [&](const char* name, const std::string& expression) {
      return figures.at(name) == Number("SELECT " + expression + " FROM escrow_guard_outbox");
    };
    return matches("messages", "COUNT(*)") && matches("bytes", "COALESCE(SUM(size), 0)") &&
           matches("refused", "COUNT(refusal)");
  });
}

// InnoDB's own list of waits is not refreshed while it is being polled.
void Conformance::AwaitLockWait() {
  const char* waits =
      dialect == Dialect::kPostgres
          ? "SELECT COUNT(*) FROM pg_locks WHERE NOT granted"
          : "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() "
            "AND id <> CONNECTION_ID() AND info IS NOT NULL AND time_ms > 50";
  Await("a wait for a lock", [&] { return Number(waits) > 0; });
}

Texts Conformance::Bodies() {
  Texts bodies;
  for (const v1::StoredMessage& each : inspector->Read(topic))
    bodies.push_back(each.message().body());
  return bodies;
}

std::vector<Json> Conformance::Messages() {
  std::vector<Json> messages;
  for (const v1::StoredMessage& each : inspector->Read(topic)) {
    messages.push_back(JsonOf(each.message()));
  }
  return messages;
}

// A message leaves the outbox only after the broker has it, so the order of the waits matters.
Texts Conformance::Delivered() {
  Await("the outbox to be drained", [this] { return OutboxRows() == 0; });
  Await("the library to decide its halves", [this] { return inspector->Undecided(topic).empty(); });
  return Bodies();
}

Texts Conformance::DeliveredAfterChecks() {
  std::set<std::string> checked;
  Await("checks and drainers to settle every transaction", [&] {
    const bool drained = OutboxRows() == 0;
    const Texts undecided = inspector->Undecided(topic);
    for (const std::string& id : undecided) {
      if (checked.insert(id).second) inspector->CheckNow(id);
    }
    return drained && undecided.empty();
  });
  return Bodies();
}

void Conformance::AwaitBodies(std::size_t count) {
  Await(absl::StrCat(count, " messages on the topic"), [&] { return Bodies().size() >= count; });
}

void Conformance::AwaitAcks() {
  Await("every ack", [this] { return inspector->Group(group, topic).lag() == 0; });
}

}  // namespace escrow::conformance
