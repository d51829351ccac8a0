#include "tests/sim/clients/visitor.h"

namespace escrow::sim {

void Visitor::OnStart() {
  if (!world().stormy) return;
  attach_.Clear();
  attach_.set_owner(absl::StrCat("visit", rank_, ".", ++visits_));
  const bool has_queue = random().Percent(50);
  attach_.set_topic(has_queue ? "%TMP%" + attach_.owner() : kLobbyTopic);
  attach_.set_group(has_queue ? attach_.topic() : kLobbyGroup);
  attach_.mutable_start()->set_end(true);
  attach_.set_temporary(true);
  attach_.set_exclusive(random().Percent(50));
  attach_.set_linger_ms(random().OneOf({100, 2000, 8000}));
  v1::Command command;
  *command.mutable_attach() = attach_;
  Call(std::move(command), [this](const v1::Reply& reply) {
    is_attached_ = !reply.has_error();
    is_attached_ ? Step() : VisitAgain();
  });
}

std::optional<v1::Command> Visitor::Greeting() {
  if (!is_attached_) return std::nullopt;
  v1::Command command;
  *command.mutable_attach() = attach_;
  command.mutable_attach()->set_resume(true);
  return command;
}

void Visitor::OnGreeted(const v1::Reply& reply) {
  if (reply.has_error()) is_attached_ = false;
}

void Visitor::Step() {
  if (!is_attached_) return VisitAgain();
  if (world().stormy) {
    if (random().Percent(8)) return Detach();
    if (random().Percent(3)) return Die(100ms);
    if (random().Percent(60)) Send();
    if (random().Percent(10)) Call(PullAs(kStranger));
  }
  Call(PullAs(attach_.owner()), [this](const v1::Reply& reply) {
    if (reply.has_error() && reply.error().code() != v1::Error::RETRY_LATER) is_attached_ = false;
    Handle(reply.pull());
    !world().stormy || random().Percent(30) ? Browse() : StepLater();
  });
}

void Visitor::StepLater() {
  After(random().UpTo(world().stormy ? 400ms : 1s), [this] { Step(); });
}

void Visitor::Send() {
  v1::Command command;
  v1::Message& message = *command.mutable_send()->add_messages();
  message.set_topic(attach_.topic());
  if (attach_.topic() != kLobbyTopic && random().Percent(10))
    message.set_deliver_at_ms(world().moment().wall_ms + Millis(300 * 24h).count());
  Call(std::move(command));
}

v1::Command Visitor::PullAs(const std::string& owner) {
  v1::Command command;
  v1::PullRequest& pull = *command.mutable_pull();
  pull.set_group(attach_.group());
  pull.set_topic(attach_.topic());
  pull.set_owner(owner);
  pull.set_wait_ms(random().OneOf({0, 300}));
  pull.set_lease_ms(core::ToMillis(kVisitorsLease));
  pull.set_return_on_disconnect(true);
  return command;
}

void Visitor::Handle(const v1::PullResponse& response) {
  if (!response.deliveries().empty() && world().stormy && random().Percent(15))
    return After(0ms, [this] { Reconnect(); });
  for (const v1::Delivery& delivery : response.deliveries()) {
    v1::Command command;
    if (!world().stormy || random().Percent(55)) {
      command.mutable_ack()->add_receipts(delivery.receipt());
    } else {
      v1::NackRequest& nack = *command.mutable_nack();
      nack.add_receipts(delivery.receipt());
      nack.set_delay_ms(0);
      nack.set_dead_letter(random().Percent(20));
      nack.set_untried(!nack.dead_letter() && random().Percent(50));
    }
    Call(std::move(command));
  }
}

// After the storm it stays until it has had all that it is owed. Its leases outlast the run, so
// what it has lost with a connection comes only if the broker returns it.
void Visitor::Browse() {
  v1::Command command;
  command.mutable_read()->set_topic(attach_.topic());
  command.mutable_read()->set_owed_to(attach_.group());
  Call(std::move(command), [this](const v1::Reply& reply) {
    !world().stormy&& reply.has_read() && reply.read().deliveries().empty() ? Detach()
                                                                            : StepLater();
  });
}

void Visitor::Detach() {
  is_attached_ = false;
  v1::Command command;
  command.mutable_detach()->set_owner(attach_.owner());
  command.mutable_detach()->set_group(attach_.group());
  command.mutable_detach()->set_topic(attach_.topic());
  Call(std::move(command), [this](const v1::Reply& /*reply*/) {
    if (world().stormy) Send();
    VisitAgain();
  });
}

// As a new process, since a stream keeps an owner attached that has given up on a refusal.
void Visitor::VisitAgain() {
  After(random().UpTo(300ms), [this] { Die(1ms); });
}

}  // namespace escrow::sim
