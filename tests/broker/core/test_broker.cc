#include "tests/broker/core/test_broker.h"

#include <google/protobuf/text_format.h>

#include "common/status_macros.h"

namespace escrow::testing {

absl::Status BrokerTest::TryRestart() {
  open_.clear();
  disk.CutPower(0);
  ESCROW_RETURN_IF_ERROR(Recover());
  admin = Connect();
  Settle();
  return absl::OkStatus();
}

void BrokerTest::OnEffect(core::Effect effect) {
  if (!open_.contains(effect.session)) return;
  if (!stalled.contains(effect.session)) broker->Sent(effect.session, effect.charged_bytes);
  if (auto* reply = std::get_if<v1::Reply>(&effect.message)) {
    EXPECT_TRUE(replies.emplace(reply->request_id(), *reply).second) << "a second reply";
  } else {
    checks_[effect.session].push_back(std::get<v1::Check>(effect.message));
  }
}

void BrokerTest::Advance(core::Millis duration) {
  Settle();
  for (const core::Deadline end = now.steady + duration; now.steady < end;) StepToward(end);
}

SessionId BrokerTest::Connect(const std::string& principal) {
  const auto key = std::make_shared<v1::Principal>();
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(principal, key.get()));
  const SessionId session{++counter_};
  open_.insert(session);
  broker->OpenSession(session, "client" + std::to_string(counter_),
                      principal.empty() ? nullptr : key);
  return session;
}

void BrokerTest::Disconnect(SessionId session) {
  open_.erase(session);
  broker->CloseSession(session);
  Settle();
}

BrokerTest::Producer BrokerTest::Register(const std::string& group, int checks,
                                          const std::string& id) {
  const SessionId session = Connect();
  const v1::Reply reply =
      Call(session, "register_producer { group: '$0' max_checks_in_flight: $1 producer_id: '$2' }",
           group, checks, id);
  EXPECT_THAT(reply, IsAccepted());
  return {session, reply.register_producer().producer_id()};
}

std::uint64_t BrokerTest::Post(SessionId session, const std::string& command) {
  v1::Command parsed;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(command, &parsed)) << command;
  parsed.set_request_id(++counter_);
  broker->Execute(session, parsed);
  return counter_;
}

std::string BrokerTest::Prepare(Producer& producer, const std::string& body,
                                const std::string& topic) {
  std::string id = producer.NextId();
  EXPECT_THAT(Call(producer.session, "prepare { id: '$0' messages { topic: '$1' body: '$2' } }", id,
                   topic, body),
              IsAccepted());
  return id;
}

void BrokerTest::Send(const std::string& body, const std::string& topic) {
  EXPECT_THAT(Call("send { messages { topic: '$0' body: '$1' } }", topic, body), IsAccepted());
}

void BrokerTest::Ack(const v1::Delivery& delivery) {
  const v1::Reply reply = Call("ack { receipts: '$0' }", delivery.receipt());
  EXPECT_TRUE(reply.has_ack() && reply.ack().refusals().empty()) << reply.ShortDebugString();
}

std::vector<v1::Delivery> BrokerTest::Pull(const std::string& group, const std::string& topic) {
  const v1::Reply reply = Call("pull { group: '$0' topic: '$1' }", group, topic);
  EXPECT_THAT(reply, IsAccepted());
  return {reply.pull().deliveries().begin(), reply.pull().deliveries().end()};
}

std::vector<std::string> BrokerTest::Drain(const std::string& group, const std::string& topic) {
  std::vector<std::string> bodies;
  for (auto batch = Pull(group, topic); !batch.empty(); batch = Pull(group, topic)) {
    for (const v1::Delivery& delivery : batch) {
      bodies.push_back(delivery.stored().message().body());
      Ack(delivery);
    }
  }
  return bodies;
}

v1::TransactionInfo BrokerTest::Info(const std::string& id) {
  const v1::Reply reply = Call("get_transaction { id: '$0' }", id);
  EXPECT_THAT(reply, IsAccepted());
  return reply.get_transaction().transaction();
}

v1::Reply BrokerTest::Commit(const std::string& id) {
  return Call("decide { id: '$0' outcome: OUTCOME_COMMIT }", id);
}

v1::Reply BrokerTest::Rollback(const std::string& id) {
  return Call("decide { id: '$0' outcome: OUTCOME_ROLLBACK }", id);
}

v1::Reply BrokerTest::Answer(const Producer& producer, const std::string& id, v1::Outcome outcome,
                             const std::string& detail) {
  return Call(producer.session, "answer { id: '$0' outcome: $1 detail: '$2' }", id,
              v1::Outcome_Name(outcome), detail);
}

std::vector<v1::Check> BrokerTest::TakeChecks(const Producer& producer) {
  return std::exchange(checks_[producer.session], {});
}

void BrokerTest::OutliveTheLog() {
  options.log.segment_size = 16 * kKiB;
  options.retention.size = 128 * kKiB;
  Restart();
  const LogPosition floor = broker->state().floor + LogBytes();
  while (broker->state().floor < floor + options.retention.size && !HasFailure()) {
    Send(std::string(4000, 'x'), "filler");
  }
  store.rows.clear();
  Restart();
}

void BrokerTest::DamageText(const std::string& text) {
  const std::vector<std::string> names = disk.List("log").value();
  for (const std::string& name : names) {
    const std::string content = disk.Content("log/" + name);
    for (auto at = content.find(text); at != std::string::npos; at = content.find(text, at + 1)) {
      disk.FlipBit("log/" + name, at);
    }
  }
}

}  // namespace escrow::testing
