// The library's clients in an adapter, each behind proxies of its own.
#pragma once

#include <string>
#include <vector>

#include "clients/conformance/suite/adapter.h"
#include "tests/support/database_server.h"
#include "tests/support/fault_proxy.h"

namespace escrow::conformance {

// A proxy that can also pass a conversation one turn at a time.
class Link : public testing::FaultProxy {
 public:
  using FaultProxy::FaultProxy;

  // The other end is gone, until `Heal`.
  void Sever();
  // What is on its way is lost, and the next connection works.
  void Break();
  // Waits until so many bytes are held back. A few may be a ping.
  void AwaitHeld(std::size_t bytes = 1) const;
  // With requests held: passes one, and holds its reply. The next call passes that, and so on.
  void PassOneTurn();

 private:
  bool holds_reply_ = false;
};

// One instance of a service: a producer and its guard, or a subscription.
// `changes` replace, add or remove fields of the command.
class Instance {
 public:
  Instance(Adapter& adapter, const std::string& broker, const testing::TestDatabase& database,
           std::string group);

  Call BeginOpen(const Json& changes = {});
  Call BeginSubscribe(const std::string& topic, const Json& changes = {});
  Call BeginSend(const std::vector<Json>& messages, const Json& changes = {});
  // Begins each send once the last is held at the link, which settles their order. They stay held.
  // The bodies must be longer than a few pings, and together fit HTTP/2's window of 64 KiB.
  std::vector<Call> LineUpSends(const std::vector<Json>& messages);
  Call Begin(const Steps& steps, const Json& changes = {});
  // For an operation that takes only the client's name.
  Call Do(const std::string& op);

  Reply Send(const std::vector<Json>& messages, const Json& changes = {}) {
    return BeginSend(messages, changes).Wait();
  }
  Reply Transact(const Steps& steps, const Json& changes = {}) {
    return Begin(steps, changes).Wait();
  }
  // Gives the id of a transaction that has to commit.
  std::string Commit(const Steps& steps, const Json& changes = {}) {
    return Transact(steps, changes).OrThrow().id();
  }

  const std::string& name() const { return name_; }
  std::string work_url() const;

  // To the broker, and to the database for the work and for the guard. SQLite has no such links.
  Link broker_link;
  Link work_link;
  Link guard_link;

 private:
  Json Connection(const std::string& op) const;

  Adapter& adapter_;
  const testing::TestDatabase& database_;
  const std::string group_;
  std::string name_;
};

}  // namespace escrow::conformance
