// Sends plain messages and transactions, and answers its group's checks from its database.
#pragma once

#include <set>
#include <string>

#include "tests/sim/clients/client.h"
#include "tests/sim/databases.h"

namespace escrow::sim {

class Producer final : public Client {
 public:
  struct Role {
    std::string group;
    // The one that it has a guard on or, in `kSharedGroup`, the only one that it can see. Without
    // one it has no checker, and sends only plain messages.
    std::string database;
  };

  Producer(World& world, Network& network, Databases& databases, const Role& role)
      : Client(world, network),
        databases_(databases),
        group_(role.group),
        database_(role.database) {}

 private:
  void OnStart() override;
  void OnDeath() override;
  std::optional<v1::Command> Greeting() override;
  void OnGreeted(const v1::Reply& reply) override;
  void OnCheck(const v1::Check& check) override;

  bool is_keyless() const { return group_ == kSharedGroup; }
  v1::Command Registration(bool with_guard);
  void AnswerAsKeyless(const std::string& id);

  void SendPlain();
  void SendWithRetryKey();
  void BeginTransaction();
  void CommitToOutbox();
  void DrainOutbox();
  void SendFromOutbox(std::uint64_t op_offset);
  void OnDrained(const std::string& id, const v1::Reply& reply);
  void TakeFromOutbox(const std::string& id);
  void Finish(const std::string& id, v1::Outcome outcome);
  void Decide(const std::string& id, v1::Outcome outcome, bool answers_check = false);

  std::string NextId() { return absl::StrCat(id_, "-", ++sequence_); }
  void Compose(const std::string& name, google::protobuf::RepeatedPtrField<v1::Message>& messages);
  void Decorate(v1::Message& message);
  void ReconnectIfStale(const v1::Reply& reply);

  Databases& databases_;
  const std::string group_;
  const std::string database_;
  // New in each life, and 0 unless it is keyless.
  std::uint64_t client_ = 0;
  bool attaches_late_ = false;
  std::string id_;
  std::uint64_t sequence_ = 0;
  bool is_draining_ = false;
  // Its open database transactions.
  std::set<std::string> open_;
};

}  // namespace escrow::sim
