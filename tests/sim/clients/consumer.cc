#include "tests/sim/clients/consumer.h"

namespace escrow::sim {

void Consumer::Pull() {
  v1::Command command;
  v1::PullRequest& pull = *command.mutable_pull();
  pull.set_group(group_);
  pull.set_topic(topic_);
  if (world().scenario.filters && group_ == kConsumerGroups.back())
    pull.mutable_filter()->set_tags(kWantedTag);
  pull.set_max_messages(world().stormy ? random().OneOf({1, 4, 32}) : 32);
  pull.set_max_bytes(random().OneOf({0, 0, 2000}));
  pull.set_wait_ms(world().stormy ? random().OneOf({0, 1000, 5000}) : 5000);
  pull.set_lease_ms(world().stormy ? random().OneOf({100, 1000, 3000}) : 1000);
  Call(std::move(command), [this](const v1::Reply& reply) {
    Handle(reply.pull());
    After(random().UpTo(world().stormy ? 400ms : 20ms), [this] { Pull(); });
  });
}

void Consumer::Handle(const v1::PullResponse& response) {
  v1::Command command;
  for (const v1::Delivery& delivery : response.deliveries()) {
    if (!Lapses()) {
      command.mutable_ack()->add_receipts(delivery.receipt());
    } else if (random().Percent(40)) {
      Nack(delivery.receipt());
    } else if (random().Percent(50)) {
      ExtendAndAckLate(delivery.receipt());
    }
  }
  if (command.has_ack()) Call(std::move(command));
}

void Consumer::Nack(const std::string& receipt) {
  v1::Command command;
  command.mutable_nack()->add_receipts(receipt);
  command.mutable_nack()->set_delay_ms(random().OneOf({0, 500, 6000}));
  command.mutable_nack()->set_untried(random().Percent(20));
  command.mutable_nack()->set_dead_letter(
      world().scenario.buries && group_ == kConsumerGroups.front() && random().Percent(50));
  Call(std::move(command));
}

void Consumer::ExtendAndAckLate(const std::string& receipt) {
  v1::Command extend;
  extend.mutable_extend()->add_receipts(receipt);
  extend.mutable_extend()->set_lease_ms(2000);
  Call(std::move(extend));
  After(random().UpTo(4s), [=, this] {
    v1::Command ack;
    ack.mutable_ack()->add_receipts(receipt);
    Call(std::move(ack));
  });
}

}  // namespace escrow::sim
