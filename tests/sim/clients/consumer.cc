#include "tests/sim/clients/consumer.h"

#include <algorithm>

namespace escrow::sim {

void Consumer::Pull() {
  if (group_ == kAbsentGroup && !world().stormy) return;
  v1::Command command;
  v1::PullRequest& pull = *command.mutable_pull();
  pull.set_group(group_);
  pull.set_topic(topic_);
  if (world().scenario.filters && group_ == kConsumerGroups.back()) ChooseFilter(pull);
  pull.set_max_messages(world().stormy ? random().OneOf({1, 4, 32}) : 32);
  pull.set_max_bytes(random().OneOf({0, 0, 2000}));
  pull.set_wait_ms(world().stormy ? random().OneOf({0, 1000, 5000}) : 5000);
  pull.set_lease_ms(world().stormy ? random().OneOf({100, 1000, 3000}) : 1000);
  Call(std::move(command), [this](const v1::Reply& reply) {
    if (CrashesOn(reply.pull())) return After(0ms, [this] { Die(50ms); });
    Handle(reply.pull());
    After(random().UpTo(world().stormy ? 400ms : 20ms), [this] { Pull(); });
  });
}

void Consumer::ChooseFilter(v1::PullRequest& pull) {
  if (!world().stormy) {
    filter_ = world().takes_every_tag ? "*" : kWantedTag;
  } else if (random().Percent(15)) {
    filter_ = random().Among(kFilters);
  }
  pull.set_ad_hoc(world().stormy && random().Percent(10));
  pull.mutable_filter()->set_tags(pull.ad_hoc() ? random().Among(kFilters) : filter_);
  if (!world().stormy || !random().Percent(25)) return;
  pull.mutable_filter()->set_jms(random().Among(kSelectors).text);
  pull.set_leave_unmatched(random().Percent(30));
}

bool Consumer::CrashesOn(const v1::PullResponse& response) {
  const auto is_poison = [](const v1::Delivery& delivery) {
    const std::string& body = delivery.stored().message().body();
    return !body.empty() && body.front() < 'e';
  };
  const bool crashes = world().stormy && world().scenario.poison &&
                       group_ == kConsumerGroups.front() &&
                       std::ranges::any_of(response.deliveries(), is_poison);
  if (crashes && response.deliveries_size() > 1) world().Count("crash on a batch");
  return crashes;
}

void Consumer::Handle(const v1::PullResponse& response) {
  v1::Command command;
  for (const v1::Delivery& delivery : response.deliveries()) {
    const bool may_reject =
        world().stormy && world().scenario.buries && group_ == kConsumerGroups.front();
    if (may_reject && (topic_ == kScratchTopic || random().Percent(world().scenario.rejections))) {
      Reject(delivery.receipt());
    } else if (!Lapses()) {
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
  command.mutable_nack()->set_reason(receipt);
  command.mutable_nack()->set_delay_ms(random().OneOf({0, 500, 6000}));
  command.mutable_nack()->set_untried(random().Percent(20));
  Call(std::move(command));
}

void Consumer::Reject(const std::string& receipt) {
  v1::Command command;
  command.mutable_nack()->add_receipts(receipt);
  command.mutable_nack()->set_reason(receipt);
  command.mutable_nack()->set_dead_letter(true);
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
