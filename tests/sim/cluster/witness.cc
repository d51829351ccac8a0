#include "tests/sim/cluster/witness.h"

#include <memory>

namespace escrow::sim {
namespace {

// Longer than any pause.
constexpr Millis kWitnessPatience = 11s;

}  // namespace

Witness::Witness(Deployment& deployment) : world_(deployment.world), deployment_(deployment) {
  world_.After(0ms, [this] { TestifyNowAndThen(); });
}

void Witness::OnLead(NodeHost& leader) {
  leader_ = &leader;
  if (!world_.stormy) return;
  world_.After(0ms, [this, &leader] {
    Read(leader, kWitnessPatience);
    if (world_.random.Percent(70)) Testify();
  });
}

void Witness::TestifyNowAndThen() {
  if (!world_.stormy) return;
  Testify();
  const bool is_alone = world_.now() < world_.scenario.prelude;
  world_.After(world_.random.UpTo(is_alone ? 1s : 3s), [this] { TestifyNowAndThen(); });
}

// A write that waits at a deposed leader would hold back the reads behind it, and so hide them.
void Witness::Testify() {
  if (!world_.stormy || leader_ == nullptr || leader_->runtime() == nullptr || !leader_->is_awake())
    return;
  Send(*leader_, [this, &leader = *leader_](const v1::Reply* reply) {
    if (reply == nullptr || reply->has_error() || !world_.stormy) return;
    for (NodeHost& node : deployment_.nodes) {
      if (&node == &leader || node.runtime() == nullptr) continue;
      world_.Count("read at a deposed leader");
      Read(node, kWitnessPatience);
    }
    on_confirmed(leader);
  });
}

void Witness::Send(NodeHost& node, Host::ReplyHandler then) {
  v1::Command command;
  command.mutable_send()->set_retry_key(absl::StrCat("w", ++sends_));
  v1::Message& message = *command.mutable_send()->add_messages();
  message.set_topic(kTopics.back());
  message.add_keys(command.send().retry_key());
  node.Call(std::move(command), kWitnessPatience, std::move(then));
}

void Witness::Read(NodeHost& node, Millis patience, Host::ReplyHandler then) {
  v1::Command command;
  command.mutable_read()->set_topic(kTopics.back());
  command.mutable_read()->mutable_start()->set_end(true);
  node.Call(std::move(command), patience, std::move(then));
}

bool Witness::AwaitService(Millis within) {
  const auto is_served = std::make_shared<bool>(false);
  const auto note = [is_served](const v1::Reply* reply) {
    *is_served |= reply != nullptr && reply->error().code() != v1::Error::RETRY_LATER;
  };
  for (const Millis end = world_.now() + within; !*is_served && world_.now() < end;) {
    for (NodeHost& node : deployment_.nodes) Read(node, 200ms, note);
    world_.RunFor(100ms);
  }
  return *is_served;
}

std::optional<v1::Reply> Witness::AwaitSend(NodeHost& node) {
  const auto answer = std::make_shared<std::optional<v1::Reply>>();
  Send(node, [answer](const v1::Reply* reply) {
    if (reply != nullptr) *answer = *reply;
  });
  for (const Millis end = world_.now() + kWitnessPatience; !*answer && world_.now() < end;)
    world_.RunFor(20ms);
  return *answer;
}

}  // namespace escrow::sim
