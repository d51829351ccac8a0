#include "tests/sim/clients/producer.h"

#include <algorithm>
#include <array>

namespace escrow::sim {

void Producer::OnStart() {
  static constexpr std::array kOperations{&Producer::SendPlain,        &Producer::SendWithRetryKey,
                                          &Producer::BeginTransaction, &Producer::BeginTransaction,
                                          &Producer::BeginTransaction, &Producer::BeginTransaction,
                                          &Producer::CommitToOutbox};
  DrainOutbox();
  if (!world().stormy) {
    if (!databases_.outbox.empty()) After(1s, [this] { OnStart(); });
    return;
  }
  if (!id_.empty()) database_.empty() ? SendPlain() : (this->*random().Among(kOperations))();
  const bool in_burst = random().Percent(25);
  After(in_burst ? 0ms : random().UpTo(world().scenario.between_sends), [this] { OnStart(); });
}

void Producer::OnDeath() {
  for (const std::string& id : std::exchange(open_, {})) databases_.rows[id] = v1::OUTCOME_ROLLBACK;
  id_.clear();
  client_ = 0;
  is_draining_ = false;
}

std::optional<v1::Command> Producer::Greeting() {
  if (is_keyless() && client_ == 0) client_ = random().Next() | 1U;
  attaches_late_ = !is_keyless() && random().Percent(30);
  return Registration(/*with_guard=*/!attaches_late_);
}

v1::Command Producer::Registration(bool with_guard) {
  v1::Command command;
  v1::RegisterRequest& request = *command.mutable_register_producer();
  request.set_group(group_);
  request.set_producer_id(id_);
  request.set_max_checks_in_flight(random().OneOf({1, 16}));
  request.set_client(client_);
  if (is_keyless()) return command;
  request.mutable_scope()->set_unguarded(true);
  if (with_guard) request.mutable_scope()->add_guards(database_);
  return command;
}

void Producer::OnGreeted(const v1::Reply& reply) {
  const std::string& id = reply.register_producer().producer_id();
  if (std::exchange(id_, id) != id) sequence_ = 0;
  if (attaches_late_) Tell(Registration(/*with_guard=*/true));
}

void Producer::OnCheck(const v1::Check& check) {
  if (Lapses() || database_.empty()) return;
  if (is_keyless()) return AnswerAsKeyless(check.id());
  v1::Command command;
  v1::AnswerRequest& answer = *command.mutable_answer();
  answer.set_id(check.id());
  if (open_.contains(check.id())) {
    answer.set_running(true);
  } else if (databases_.unreachable.contains(group_)) {
    answer.set_detail("the database is down");
  } else {
    TakeFromOutbox(check.id());
    answer.set_outcome(databases_.rows[check.id()]);
  }
  Call(std::move(command));
}

// It says "unknown" by silence, and finds no row of another service's transaction.
void Producer::AnswerAsKeyless(const std::string& id) {
  if (databases_.unreachable.contains(group_)) return;
  const v1::Outcome found =
      databases_.homes.at(id) == database_ ? databases_.rows[id] : v1::OUTCOME_ROLLBACK;
  if (found != v1::OUTCOME_UNSPECIFIED) Decide(id, found, /*answers_check=*/true);
}

void Producer::SendPlain() {
  v1::Command command;
  v1::SendRequest& send = *command.mutable_send();
  send.set_id(NextId());
  Compose(send.id(), *send.mutable_messages());
  Call(std::move(command), [this](const v1::Reply& reply) { ReconnectIfStale(reply); });
}

void Producer::SendWithRetryKey() {
  v1::Command command;
  v1::SendRequest& send = *command.mutable_send();
  send.set_retry_key(absl::StrCat("key-", random().Next()));
  Compose(send.retry_key(), *send.mutable_messages());
  Call(std::move(command));
}

void Producer::BeginTransaction() {
  const std::string id = NextId();
  databases_.rows[id] = v1::OUTCOME_UNSPECIFIED;
  databases_.ids.push_back(id);
  databases_.homes[id] = database_;
  open_.insert(id);

  v1::Command command;
  command.mutable_prepare()->set_id(id);
  if (is_keyless()) {
    command.mutable_prepare()->set_group(group_);
    command.mutable_prepare()->set_client(client_);
  } else if (random().Percent(30)) {
    command.mutable_prepare()->set_guard(database_);
  }
  Compose(id, *command.mutable_prepare()->mutable_messages());
  for (v1::Message& message : *command.mutable_prepare()->mutable_messages()) {
    message.set_on_rollback(!message.has_event() &&
                            random().Percent(world().scenario.for_rollback));
  }
  Call(std::move(command), [this, id](const v1::Reply& reply) {
    ReconnectIfStale(reply);
    const bool commits = !reply.has_error() && random().Percent(80);
    const Millis longest = Lapses() ? 8s : 30ms;
    After(random().UpTo(longest),
          [=, this] { Finish(id, commits ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK); });
  });
  // It gives up waiting, so that the rollback may overtake the prepare.
  if (Lapses()) Finish(id, v1::OUTCOME_ROLLBACK);
}

// As a guard does that gives up waiting for its prepare, or has never reached the broker.
void Producer::CommitToOutbox() {
  if (is_keyless()) return BeginTransaction();
  const bool is_registered = random().Percent(60);
  v1::Command command;
  v1::PrepareRequest& prepare = *command.mutable_prepare();
  prepare.set_id(is_registered ? NextId()
                               : absl::StrCat(absl::Hex(random().Next(), absl::kZeroPad16), "-1"));
  prepare.set_group(group_);
  prepare.set_guard(database_);
  Compose(prepare.id(), *prepare.mutable_messages());
  databases_.rows[prepare.id()] = v1::OUTCOME_COMMIT;
  databases_.outbox.push_back(prepare);
  if (is_registered && random().Percent(50)) Call(std::move(command));
}

void Producer::DrainOutbox() {
  if (is_keyless() || databases_.outbox.empty() || std::exchange(is_draining_, true)) return;
  v1::Command command;
  command.mutable_find_undecided();
  Call(std::move(command), [this](const v1::Reply& reply) {
    is_draining_ = false;
    SendFromOutbox(reply.find_undecided().op_offset());
  });
}

void Producer::SendFromOutbox(std::uint64_t op_offset) {
  world().outbox_read_at = std::max(world().outbox_read_at, op_offset);
  std::string previous;
  for (const v1::PrepareRequest& waiting : databases_.outbox) {
    if (waiting.group() != group_ || waiting.guard() != database_) continue;
    // It blocks the rest, as if they shared a key, until an operator deletes its rows.
    if (databases_.marked.contains(waiting.id())) {
      world().Count("rollback that is marked in an outbox");
      if (!world().stormy || random().Percent(2)) TakeFromOutbox(std::string(waiting.id()));
      return;
    }
    v1::Command command;
    auto& from_outbox = *(*command.mutable_prepare() = waiting).mutable_from_outbox();
    from_outbox.set_op_offset(op_offset);
    if (!previous.empty()) from_outbox.add_follows(previous);
    previous = waiting.id();
    Call(std::move(command),
         [this, id = waiting.id()](const v1::Reply& reply) { OnDrained(id, reply); });
  }
}

void Producer::OnDrained(const std::string& id, const v1::Reply& reply) {
  const v1::Error::Code code = reply.error().code();
  if (code == v1::Error::CONFLICT) {
    world().rollbacks_heard.emplace(id, world().outbox_read_at);
    databases_.marked.insert(id);
  }
  // An operator deletes the rows if the broker says so, or if its log is too small for what it
  // owes even after the storm.
  if (code == v1::Error::STALE_ID || (code == v1::Error::STORAGE_FULL && !world().stormy)) {
    TakeFromOutbox(id);
  }
  if (reply.has_error() || Lapses()) return;
  TakeFromOutbox(id);
  if (!Lapses()) Decide(id, v1::OUTCOME_COMMIT);
}

void Producer::TakeFromOutbox(const std::string& id) {
  const auto is_it = [&](const v1::PrepareRequest& waiting) { return waiting.id() == id; };
  if (std::erase_if(databases_.outbox, is_it) > 0) databases_.ids.push_back(id);
}

void Producer::Finish(const std::string& id, v1::Outcome outcome) {
  if (open_.erase(id) == 0) return;
  databases_.rows[id] = outcome;
  if (!Lapses()) Decide(id, outcome);
}

void Producer::Decide(const std::string& id, v1::Outcome outcome, bool answers_check) {
  v1::Command command;
  command.mutable_decide()->set_id(id);
  command.mutable_decide()->set_outcome(outcome);
  command.mutable_decide()->set_client(client_);
  command.mutable_decide()->set_answers_check(answers_check);
  Call(std::move(command));
}

void Producer::Compose(const std::string& name,
                       google::protobuf::RepeatedPtrField<v1::Message>& messages) {
  for (int count = random().OneOf({1, 1, 1, 2, 4}); count > 0; --count) {
    v1::Message& message = *messages.Add();
    message.set_topic(random().Among(kTopics));
    message.add_keys(name);
    const auto filler = static_cast<char>(random().Between('a', 'z'));
    message.mutable_body()->assign(random().Between(0, world().scenario.body_size), filler);
    Decorate(message);
  }
}

void Producer::Decorate(v1::Message& message) {
  const Scenario& scenario = world().scenario;
  if (scenario.filters) message.set_tag(random().OneOf({kWantedTag, "other", "noise"}));
  if (random().Percent(scenario.ordering_keys))
    message.set_ordering_key(random().OneOf({"a", "b", "c"}));
  if (scenario.queue_consumers > 0 && random().Percent(50))
    message.set_queue(random().Between(0, 11));
  if (random().Percent(scenario.delays)) {
    message.set_deliver_at_ms(world().moment().wall_ms + random().UpTo(6s).count());
  }
  if (random().Percent(scenario.expiries)) {
    const auto time_to_live = random().OneOf<Millis>({30ms, 500ms, 4s, 100'000h});
    message.set_expires_at_ms(world().moment().wall_ms + time_to_live.count());
    if (time_to_live < 1h && message.topic() == kTopics.back()) message.set_topic(kFleetingTopic);
  }
  if (random().Percent(scenario.events)) {
    message.mutable_event()->set_source("simulation");
    message.mutable_event()->set_type("happened");
    message.mutable_event()->set_id(absl::StrCat(random().Between(1, 20)));
  }
}

void Producer::ReconnectIfStale(const v1::Reply& reply) {
  if (reply.error().code() == v1::Error::STALE_ID) Reconnect();
}

}  // namespace escrow::sim
