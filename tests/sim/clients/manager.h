// An XA transaction manager and its application, which work on two connections.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "tests/sim/clients/client.h"
#include "tests/sim/databases.h"

namespace escrow::sim {

// XA's thread of control: a producer that makes one call at a time.
class XaThread : public Client {
 public:
  XaThread(World& world, Network& network) : Client(world, network) {}

  bool is_registered() const { return !id_.empty(); }
  std::string NextId() { return absl::StrCat(id_, "-", ++sequence_); }
  void Send(v1::Command command, Handler on_reply);

 protected:
  void OnStart() override {}
  void OnDeath() override { id_.clear(); }

 private:
  std::optional<v1::Command> Greeting() override;
  void OnGreeted(const v1::Reply& reply) override;

  std::string id_;
  std::uint64_t sequence_ = 0;
};

// Runs one global transaction after another, and now and then recovers. Presumes a rollback of what
// is not in its log.
class Manager final : public XaThread {
 public:
  // Its Xids have a format id of their own.
  Manager(World& world, Network& network, Databases& databases, int format_id)
      : XaThread(world, network),
        databases_(databases),
        format_id_(format_id),
        helper_(world, network) {}

 private:
  using Verb = v1::XaRequest::Verb;
  using Step = std::function<void()>;
  // Is given nothing if the call was refused.
  using OnCode = std::function<void(std::optional<int>)>;

  void OnStart() override;
  void OnDeath() override;

  void Begin(const v1::PullResponse& pulled);
  void PlanWork(const v1::PullResponse& pulled);
  void Plan(XaThread& thread, Verb verb, std::uint32_t flags);
  void PlanSends(XaThread& thread, const v1::PullResponse& to_ack = {});
  void Proceed();

  void Complete();
  void Decide();
  void Fail(XaThread& thread);
  void Finish(const Step& then);
  void Recover();

  void Xa(XaThread& thread, Verb verb, std::uint32_t flags, OnCode on_code);
  XaThread& SomeThread();
  void Rest();

  Databases& databases_;
  const int format_id_;
  XaThread helper_;

  // These two outlive the process.
  std::uint64_t begun_ = 0;
  std::set<std::string> logged_commits_;

  // The branch at hand.
  v1::Xid xid_;
  std::string transaction_;
  std::deque<Step> steps_;
};

}  // namespace escrow::sim
