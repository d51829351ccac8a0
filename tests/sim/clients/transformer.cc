#include "tests/sim/clients/transformer.h"

namespace escrow::sim {

void Transformer::OnStart() {
  if (world().stormy) Gather({});
}

void Transformer::Gather(const v1::StageRequest& request) {
  v1::Command command;
  v1::PullRequest& pull = *command.mutable_pull();
  pull.set_group(kConsumerGroups.front());
  pull.set_topic(kTopics.front());
  pull.set_max_messages(3);
  pull.set_wait_ms(request.receipts().empty() ? 1000 : 20);
  *pull.mutable_behind() = request.receipts();
  pull.set_lease_ms(random().OneOf({50, 1000}));
  Call(std::move(command), [=, this](const v1::Reply& reply) {
    if (!Survives(reply)) return;
    v1::StageRequest more = request;
    for (const v1::Delivery& delivery : reply.pull().deliveries())
      more.add_receipts(delivery.receipt());
    if (more.receipts().empty() || id_.empty()) return Rest();
    !reply.pull().deliveries().empty() && random().Percent(40) ? Gather(more) : Begin(more);
  });
}

std::optional<v1::Command> Transformer::Greeting() {
  v1::Command command;
  command.mutable_register_producer()->set_group(kProducerGroups.front());
  command.mutable_register_producer()->set_transactional_id("transformer");
  command.mutable_register_producer()->set_producer_id(id_);
  return command;
}

void Transformer::OnGreeted(const v1::Reply& reply) {
  if (reply.has_error()) return;
  const std::string& id = reply.register_producer().producer_id();
  if (std::exchange(id_, id) != id) sequence_ = 0;
}

void Transformer::Begin(v1::StageRequest request) {
  request.set_id(absl::StrCat(id_, "-", ++sequence_));
  databases_.ids.push_back(request.id());
  After(random().UpTo(Lapses() ? 2s : 10ms), [=, this] { Stage(request); });
}

void Transformer::Stage(v1::StageRequest request) {
  request.set_wait_ms(random().OneOf({300, 3000}));
  v1::Command command;
  *command.mutable_stage() = request;
  Call(std::move(command), [=, this](const v1::Reply& reply) {
    if (!Survives(reply)) return;
    if (request.then() != v1::StageRequest::STAY_OPEN && !reply.has_error()) return Rest();
    if (reply.has_error() || Lapses()) return RollBack(request.id());
    After(random().UpTo(Lapses() ? 2s : 10ms), [=, this] { Continue(request); });
  });
}

void Transformer::Continue(const v1::StageRequest& staged) {
  v1::StageRequest request;
  request.set_id(staged.id());
  request.set_staged_before(staged.staged_before() + staged.messages_size() +
                            staged.receipts_size());
  for (int count = random().OneOf({0, 1, 2}); count > 0; --count) {
    v1::Message& message = *request.add_messages();
    message.set_topic(random().OneOf({kTopics[1], kTopics[2]}));
    message.add_keys(staged.id());
    message.mutable_body()->assign(random().Between(0, world().scenario.body_size), 't');
  }
  request.set_then(random().OneOf({v1::StageRequest::STAY_OPEN, v1::StageRequest::COMMIT,
                                   v1::StageRequest::COMMIT, v1::StageRequest::PREPARE}));
  // Its group's producers are left to settle it.
  if (request.then() == v1::StageRequest::PREPARE) {
    databases_.rows[request.id()] = random().OneOf({v1::OUTCOME_COMMIT, v1::OUTCOME_ROLLBACK});
  }
  Stage(std::move(request));
}

void Transformer::RollBack(const std::string& id) {
  v1::Command command;
  command.mutable_decide()->set_id(id);
  command.mutable_decide()->set_outcome(v1::OUTCOME_ROLLBACK);
  command.mutable_decide()->set_keep_leases(random().Percent(30));
  Call(std::move(command), [this](const v1::Reply& /*reply*/) { Rest(); });
}

bool Transformer::Survives(const v1::Reply& reply) {
  const v1::Error::Code code = reply.error().code();
  if (code != v1::Error::FENCED && code != v1::Error::STALE_ID) return true;
  After(0ms, [this] { world().stormy ? Die(random().UpTo(2s)) : Leave(); });
  return false;
}

void Transformer::Rest() {
  After(random().UpTo(100ms), [this] { OnStart(); });
}

}  // namespace escrow::sim
