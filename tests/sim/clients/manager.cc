#include "tests/sim/clients/manager.h"

#include "tests/sim/xa.h"

namespace escrow::sim {

using v1::XaRequest;

void XaThread::Send(v1::Command command, Handler on_reply) {
  Call(std::move(command), [this, on_reply = std::move(on_reply)](const v1::Reply& reply) {
    if (reply.error().code() == v1::Error::STALE_ID) Reconnect();
    on_reply(reply);
  });
}

std::optional<v1::Command> XaThread::Greeting() {
  v1::Command command;
  command.mutable_register_producer()->set_group(kProducerGroups.back());
  command.mutable_register_producer()->set_producer_id(id_);
  return command;
}

void XaThread::OnGreeted(const v1::Reply& reply) {
  const std::string& id = reply.register_producer().producer_id();
  if (std::exchange(id_, id) != id) sequence_ = 0;
}

void Manager::OnStart() {
  helper_.Revive();
  if (!is_registered()) return Rest();
  if (!world().stormy || random().Percent(15)) return Recover();
  if (random().Percent(40)) return Begin({});
  v1::Command command;
  v1::PullRequest& pull = *command.mutable_pull();
  pull.set_group(kConsumerGroups.front());
  pull.set_topic(kTopics.front());
  pull.set_max_messages(2);
  pull.set_wait_ms(300);
  pull.set_lease_ms(random().OneOf({50, 1000}));
  Call(std::move(command), [this](const v1::Reply& reply) { Begin(reply.pull()); });
}

void Manager::OnDeath() {
  XaThread::OnDeath();
  helper_.Leave();
}

void Manager::Begin(const v1::PullResponse& pulled) {
  // Neighbours differ in only one part, and both parts are binary.
  ++begun_;
  xid_.set_format_id(format_id_);
  xid_.set_global_id(absl::StrCat("\xff", begun_ / 2));
  xid_.set_qualifier(std::string(begun_ % 2, '\0'));
  PlanWork(pulled);
  Xa(*this, XaRequest::START, testing::kTmNoFlags, [this](std::optional<int> code) {
    if (code != testing::kXaOk) return Rest();
    databases_.ids.push_back(transaction_);
    Proceed();
  });
}

void Manager::PlanWork(const v1::PullResponse& pulled) {
  steps_.clear();
  if (!pulled.deliveries().empty() || random().Percent(85)) PlanSends(*this, pulled);
  const bool suspends = random().Percent(25);
  if (suspends) Plan(*this, XaRequest::END, testing::kTmSuspend);
  if (random().Percent(10)) {
    steps_.emplace_back([this] {  // Too early, which must change nothing.
      Xa(*this, XaRequest::PREPARE, testing::kTmNoFlags, [this](auto /*code*/) { Proceed(); });
    });
  }
  if (helper_.is_registered() && random().Percent(30)) {
    Plan(helper_, XaRequest::START, testing::kTmJoin);
    PlanSends(helper_);
    Plan(helper_, XaRequest::END, testing::kTmSuccess);
  }
  if (suspends && random().Percent(70)) {
    Plan(*this, XaRequest::START, testing::kTmResume);
    PlanSends(*this);
  }
  if (random().Percent(8)) return void(steps_.emplace_back([this] { Fail(*this); }));
  Plan(*this, XaRequest::END, testing::kTmSuccess);
  steps_.emplace_back([this] { Complete(); });
}

void Manager::Plan(XaThread& thread, Verb verb, std::uint32_t flags) {
  steps_.emplace_back([=, this, &thread] {
    Xa(thread, verb, flags, [this, &thread](std::optional<int> code) {
      code == testing::kXaOk ? Proceed() : Fail(thread);
    });
  });
}

void Manager::PlanSends(XaThread& thread, const v1::PullResponse& to_ack) {
  steps_.emplace_back([=, this, &thread] {
    v1::Command command;
    v1::XaWorkRequest& work = *command.mutable_xa_work();
    work.set_id(thread.NextId());
    *work.mutable_xid() = xid_;
    for (const v1::Delivery& delivery : to_ack.deliveries()) work.add_receipts(delivery.receipt());
    for (auto count = random().Between(work.receipts().empty() ? 1 : 0, 2); count > 0; --count) {
      v1::Message& message = *work.add_messages();
      message.set_topic(random().OneOf({kTopics[1], kTopics[1], kTopics[2]}));
      message.add_keys(transaction_);
      message.mutable_body()->assign(random().Between(0, world().scenario.body_size), 'x');
    }
    thread.Send(std::move(command), [this, &thread](const v1::Reply& reply) {
      reply.has_error() ? Fail(thread) : Proceed();
    });
  });
}

void Manager::Proceed() {
  After(random().UpTo(Lapses() ? 1s : 5ms), std::move(steps_.front()));
  steps_.pop_front();
}

void Manager::Complete() {
  if (random().Percent(8)) return Finish([this] { Rest(); });
  if (random().Percent(25)) {
    return Xa(SomeThread(), XaRequest::COMMIT, testing::kTmOnePhase,
              [this](auto /*code*/) { Rest(); });
  }
  Xa(SomeThread(), XaRequest::PREPARE, testing::kTmNoFlags, [this](std::optional<int> code) {
    if (code != testing::kXaOk) return Rest();
    After(random().UpTo(random().OneOf<Millis>({5ms, 500ms})), [this] { Decide(); });
  });
}

void Manager::Decide() {
  // Otherwise another resource has voted against.
  if (random().Percent(75)) logged_commits_.insert(xa::NameOf(xid_));
  if (!world().stormy || random().Percent(70)) return Finish([this] { Rest(); });
  if (random().Percent(60)) return Rest();
  world().Count("manager's death between the phases");
  Die(random().UpTo(1s));
}

void Manager::Fail(XaThread& thread) {
  Xa(thread, XaRequest::END, testing::kTmFail,
     [this](auto /*code*/) { Lapses() ? Rest() : Finish([this] { Rest(); }); });
}

void Manager::Finish(const Step& then) {
  const Verb verb =
      logged_commits_.contains(xa::NameOf(xid_)) ? XaRequest::COMMIT : XaRequest::ROLLBACK;
  Xa(SomeThread(), verb, testing::kTmNoFlags, [=, this](std::optional<int> code) {
    if (!code || !xa::IsHeuristic(*code) || (world().stormy && random().Percent(50))) return then();
    Xa(SomeThread(), XaRequest::FORGET, testing::kTmNoFlags, [=](auto /*code*/) { then(); });
  });
}

void Manager::Recover() {
  v1::Command command;
  command.mutable_xa()->set_verb(XaRequest::RECOVER);
  SomeThread().Send(std::move(command), [this](const v1::Reply& reply) {
    steps_.clear();
    for (const v1::Xid& xid : reply.xa().xids()) {
      if (xid.format_id() != format_id_ || (world().stormy && random().Percent(50))) continue;
      steps_.emplace_back([=, this] {
        world().Count("recovered branch");
        xid_ = xid;
        Finish([this] { Proceed(); });
      });
    }
    steps_.emplace_back([this] { Rest(); });
    Proceed();
  });
}

void Manager::Xa(XaThread& thread, Verb verb, std::uint32_t flags, OnCode on_code) {
  v1::Command command;
  XaRequest& request = *command.mutable_xa();
  request.set_verb(verb);
  request.set_flags(flags);
  *request.mutable_xid() = xid_;
  const bool is_second_phase =
      verb != XaRequest::START && verb != XaRequest::PREPARE && flags == testing::kTmNoFlags;
  if (!is_second_phase || random().Percent(70)) request.set_id(thread.NextId());
  if (verb == XaRequest::START && flags == testing::kTmNoFlags) {
    transaction_ = request.id();
    request.set_timeout_ms(random().OneOf({400, 3000, 3000}));
  }
  thread.Send(std::move(command), [on_code = std::move(on_code)](const v1::Reply& reply) {
    on_code(reply.has_error() ? std::nullopt : std::optional(reply.xa().code()));
  });
}

XaThread& Manager::SomeThread() {
  return helper_.is_registered() && random().Percent(40) ? helper_ : *this;
}

void Manager::Rest() {
  After(world().stormy ? 1ms + random().UpTo(200ms) : 1s, [this] { OnStart(); });
}

}  // namespace escrow::sim
