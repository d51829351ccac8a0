// Sends plain messages and transactions, and answers its group's checks from its database.
#pragma once

#include <set>
#include <string>

#include "tests/sim/clients/client.h"
#include "tests/sim/databases.h"

namespace escrow::sim {

class Producer final : public Client {
 public:
  Producer(World& world, Network& network, Databases& databases, std::string group)
      : Client(world, network), databases_(databases), group_(std::move(group)) {}

 private:
  void OnStart() override;
  void OnDeath() override;
  std::optional<v1::Command> Greeting() override;
  void OnGreeted(const v1::Reply& reply) override;
  void OnCheck(const v1::Check& check) override;

  void SendPlain();
  void SendWithRetryKey();
  void BeginTransaction();
  void Finish(const std::string& id, v1::Outcome outcome);
  void Decide(const std::string& id, v1::Outcome outcome);

  std::string NextId() { return absl::StrCat(id_, "-", ++sequence_); }
  void Compose(const std::string& name, google::protobuf::RepeatedPtrField<v1::Message>& messages);
  void Decorate(v1::Message& message);
  void ReconnectIfStale(const v1::Reply& reply);

  Databases& databases_;
  const std::string group_;
  std::string id_;
  std::uint64_t sequence_ = 0;
  // Its open database transactions.
  std::set<std::string> open_;
};

}  // namespace escrow::sim
