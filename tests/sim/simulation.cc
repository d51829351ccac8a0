#include "tests/sim/simulation.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/substitute.h"
#include "tests/sim/clients/consumer.h"
#include "tests/sim/clients/group_operator.h"
#include "tests/sim/clients/manager.h"
#include "tests/sim/clients/operator.h"
#include "tests/sim/clients/producer.h"
#include "tests/sim/clients/queue_consumer.h"
#include "tests/sim/clients/queue_operator.h"
#include "tests/sim/clients/transformer.h"
#include "tests/sim/clients/visitor.h"
#include "tests/sim/cluster/cluster.h"

namespace escrow::sim {
namespace {

// Longer than any lease, delay, round of checks or hold on the log.
constexpr Millis kTimeToSettle = 5min;

class Simulation {
 public:
  Simulation(std::uint64_t seed, const RunOptions& options) : world_(seed, options) {}

  Report Run() {
    world_.Trace(world_.scenario.ToString());
    for (const auto phase : {&Simulation::Storm, &Simulation::Heal, &Simulation::SettleDebts,
                             &Simulation::ShrinkTheLog, &Simulation::FallIdle}) {
      if (!world_.has_failed()) (this->*phase)();
    }
    for (Host* host : hosts_) {
      const std::vector<std::string> files = *host->disk().List("log");
      for (const std::string& file : files) world_.Digest(host->disk().Content("log/" + file));
    }
    return world_.report();
  }

 private:
  struct Effort {
    std::uint64_t changes = 0;
    std::uint64_t jobs = 0;
  };

  Hosts SetUpHosts() {
    return world_.scenario.is_cluster() ? cluster_.emplace(world_, model_).hosts()
                                        : Hosts{&single_.emplace(world_, model_, 0)};
  }

  void AddClients() {
    std::vector<Producer::Role> roles{
        {kProducerGroups[0], "east"}, {kProducerGroups[0], "west"}, {kProducerGroups[1], "east"}};
    if (world_.scenario.shares_a_group) {
      for (const char* database : {"east", "west", ""}) roles.push_back({kSharedGroup, database});
    }
    for (const Producer::Role& role : roles) {
      clients_.push_back(std::make_unique<Producer>(world_, network_, databases_, role));
    }
    // The first group's consumers compete, and nobody reads the last topic.
    for (const auto& [group, topic] : {std::pair(0, 0), {0, 0}, {0, 1}, {1, 0}}) {
      clients_.push_back(
          std::make_unique<Consumer>(world_, network_, kConsumerGroups[group], kTopics[topic]));
    }
    if (world_.scenario.filters) {
      clients_.push_back(
          std::make_unique<Consumer>(world_, network_, kConsumerGroups.back(), kTopics.front()));
    }
    if (world_.scenario.buries && world_.scenario.deletes) {
      clients_.push_back(
          std::make_unique<Consumer>(world_, network_, kConsumerGroups.front(), kScratchTopic));
    }
    if (world_.scenario.expiries > 0) {
      clients_.push_back(
          std::make_unique<Consumer>(world_, network_, kAbsentGroup, kFleetingTopic));
    }
    for (int i = 0; i < world_.scenario.transformers; ++i) {
      clients_.push_back(std::make_unique<Transformer>(world_, network_, databases_));
    }
    for (int i = 0; i < world_.scenario.managers; ++i) {
      clients_.push_back(std::make_unique<Manager>(world_, network_, databases_, i));
    }
    for (int i = 0; i < world_.scenario.queue_consumers; ++i) {
      clients_.push_back(std::make_unique<QueueConsumer>(world_, network_));
    }
    for (int i = 0; i < world_.scenario.visitors; ++i) {
      clients_.push_back(std::make_unique<Visitor>(world_, network_, i));
    }
  }

  void Prelude() {
    while (!world_.has_failed() && world_.now() < world_.scenario.prelude) {
      world_.RunFor(500ms + random().UpTo(4s));
      random().Percent(90) ? cluster_->Harm(/*ambushes=*/80) : HarmTheBroker(SomeHost());
    }
  }

  void Storm() {
    Prelude();
    AddClients();
    for (const auto& client : clients_) client->Die(random().Percent(10) ? 4s : 1ms);
    operator_.interfere_with_groups = [this] {
      group_operator_.Interfere();
      if (reads_by_queue()) queue_operator_.Interfere();
    };
    operator_.Revive();
    if (cluster_ || world_.scenario.poison) group_operator_.LiftLimitsOnAttempts();
    while (!world_.has_failed() && world_.now() < world_.scenario.storm) {
      world_.RunFor(random().UpTo(world_.scenario.between_faults));
      if (cluster_ && random().Percent(50)) {
        cluster_->Harm(world_.scenario.ambushes);
      } else {
        random().Percent(50) ? HarmTheBroker(SomeHost()) : HarmTheEnvironment();
      }
    }
  }

  void HarmTheBroker(Host& host) {
    switch (random().Between(0, 7)) {
      case 0:
        return host.ShutDown();
      case 1:
        if (random().Percent(50)) return FillTheIndexDisk(host);
        host.index().writes_fail = true;
        return;
      case 2:
      case 3:
      case 4:
        return host.Crash();
      default:
        return host.disk().FailAfter(random().Between(0, 40));
    }
  }

  void HarmTheEnvironment() {
    switch (random().Between(0, 7)) {
      case 0:
        return network_.BreakAConnection();
      case 1:
        return network_.StallAClient();
      case 2:
        return CutOffADatabase();
      case 3:
        return SomeHost().FillDisk();
      case 4:
        return JumpTheClock();
      default:
        world_.Count("client death");
        Client& victim = *random().Among(clients_);
        return victim.Die(random().OneOf<Millis>({100ms, 2s, 10s}));
    }
  }

  void CutOffADatabase() {
    world_.Count("database outage or return");
    const std::string group = world_.scenario.shares_a_group && random().Percent(33)
                                  ? kSharedGroup
                                  : random().Among(kProducerGroups);
    if (databases_.unreachable.erase(group) == 0) databases_.unreachable.insert(group);
  }

  void FillTheIndexDisk(Host& host) {
    world_.Count("index without room");
    host.index().is_full = true;
    world_.After(random().UpTo(6s), [&host] { host.index().is_full = false; });
  }

  void JumpTheClock() {
    world_.Count("clock jump");
    const auto size = random().OneOf<Millis>({2s, 2h, 100h});
    if (random().Percent(25)) return Leap(size);
    world_.SetWallClockBy(random().Percent(50) ? size : -size);
  }

  void Leap(Millis duration) {
    world_.Leap(duration);
    for (Host* host : hosts_) host->Wake();
  }

  void Heal() {
    world_.Trace("the storm ends");
    world_.stormy = false;
    // An outage that outlasted the grace would rightly lose messages.
    databases_.unreachable.erase(kSharedGroup);
    for (Host* host : hosts_) {
      host->disk().Heal();
      host->index().writes_fail = false;
      if (world_.scenario.has_a_small_disk) host->GiveDiskBack();
    }
    // Whatever the broker has said so far must survive this.
    for (Host* host : hosts_) {
      if (random().Percent(50)) host->Crash();
    }
    if (cluster_) {
      // Pauses and partitions end, and what they have held back arrives.
      world_.RunFor(11s);
      Await([&] { return cluster_->FindDisorder(); });
      // A node that stays away may hold the only whole copy of what has rotted.
      if (!world_.has_failed() && !world_.scenario.rots && random().Percent(35)) {
        cluster_->Drill();
        Await([&] { return cluster_->FindDisorder(); });
      }
    }
    for (const auto& client : clients_) client->Revive();
    Await([&] { return operator_.awaits_replies() ? "the operator waits for a reply" : ""; });
    operator_.Ask("set_pause { checks: false delivery: false }");
  }

  void SettleDebts() {
    // Promise 2: what is committed flows, though undecided transactions cannot be settled yet.
    databases_.unreachable.insert(kProducerGroups.begin(), kProducerGroups.end());
    AwaitDeliveries(Groups::Debts::kThatCannotWait);
    databases_.unreachable.clear();
    world_.takes_every_tag = true;
    // By then the last late request has arrived, and the last database transaction has ended.
    world_.RunFor(12s);
    Await([&] {
      const bool open = std::ranges::any_of(
          databases_.rows, [](const auto& row) { return row.second == v1::OUTCOME_UNSPECIFIED; });
      if (!databases_.outbox.empty()) return "an outbox is not drained";
      return open || Status().undecided() > 0 ? "transactions stay undecided" : "";
    });
    model_.ledger().CloseAgainst(databases_);
    Await([&] {
      const v1::Reply reply = operator_.Ask("xa { verb: RECOVER }");
      return reply.xa().xids().empty() ? "" : "branches stay unfinished";
    });
    model_.branches().Close();
    if (world_.scenario.visitors > 0) Await([&] { return FindTraceOfVisitors(); });
    if (world_.scenario.delays > 0 || world_.scenario.expiries > 0 || reads_by_queue())
      Leap(world_.clock_travel());
    if (reads_by_queue()) queue_operator_.SetPaused(false);
    AwaitDeliveries(Groups::Debts::kAll);
    v1::ListGroupsResponse groups;
    Await([&] {
      group_operator_.Redrive();
      groups = operator_.Ask("list_groups {}").list_groups();
      const bool lags = std::ranges::any_of(groups.groups(), &v1::GroupInfo::lag);
      return lags ? "a group's lag stays: " + groups.ShortDebugString() : "";
    });
    model_.groups().RequireLossesCounted(groups);
    model_.groups().RequireRoundsEndedWell();
    const std::string debt = model_.queues().FindDebt();
    world_.Require(debt.empty(), "promise 6: ", debt);
  }

  std::string FindTraceOfVisitors() {
    const v1::Reply reply = operator_.Ask("list_topics { page_size: 1000 }");
    for (const v1::TopicInfo& topic : reply.list_topics().topics()) {
      if (absl::StrContains(topic.name(), "%TMP%") || absl::StrContains(topic.name(), kLobbyGroup))
        return "the topic " + topic.name() + " stays";
    }
    const v1::Reply groups = operator_.Ask("list_groups {}");
    return std::ranges::count(groups.list_groups().groups(), kLobbyGroup, &v1::GroupInfo::group) > 0
               ? "a temporary group stays"
               : "";
  }

  void ShrinkTheLog() {
    const runtime::RetentionOptions& retention = world_.scenario.broker.retention;
    for (const auto& client : clients_) client->Leave();
    if (cluster_) Await([&] { return cluster_->FindDifference(); });
    if (retention.size > 0) {
      Await([&] {
        const auto storage = Status().storage();
        if (storage.log_bytes() <= world_.retention_size) return std::string();
        if (absl::StrContains(storage.held_by(), "the broker's own record")) MakeRoomForTheAudit();
        return "the log stays over its size: " + storage.ShortDebugString();
      });
    }
    // On a small disk, room comes only as the log ages. The clock may have been set back.
    if (Status().storage().free_bytes() < retention.disk_reserve) PassAnAge();
    AwaitSend("after the storm");
  }

  // The audit trail is kept whatever the retention, and an operator who repeats calls through
  // outages can make it larger than these tiny logs. The remedy is the one that the broker names.
  void MakeRoomForTheAudit() {
    const std::uint64_t trail = AuditBytes();
    const std::uint64_t size = world_.scenario.broker.retention.size;
    if (world_.retention_size > size || trail <= size / 2) return;
    world_.Count("retention size raised for the audit trail");
    world_.Trace("the audit trail takes ", trail, " bytes");
    world_.retention_size = size + trail;
    for (Host* host : hosts_) host->Crash();
    if (cluster_) Await([&] { return cluster_->FindDisorder(); });
  }

  std::uint64_t AuditBytes() {
    std::uint64_t bytes = 0;
    std::string token;
    do {
      const v1::ListAuditResponse page =
          operator_.Ask(absl::Substitute("list_audit { page_token: '$0' }", token)).list_audit();
      for (const v1::AuditEntry& entry : page.entries()) bytes += entry.ByteSizeLong();
      token = page.next_page_token();
    } while (!token.empty());
    return bytes;
  }

  void AwaitSend(const std::string& name) {
    Await([&] {
      const v1::Reply reply = operator_.Ask(absl::Substitute(
          "send { retry_key: '$0' messages { keys: '$0' topic: '$1' } }", name, kTopics.back()));
      return reply.has_error() ? "sends stay refused: " + reply.error().message() : "";
    });
  }

  void FallIdle() {
    // What retention writes while it clears the log goes only once a client has written behind it.
    PassAnAge();
    AwaitSend("last");
    for (int i = 0; i < 3; ++i) PassAnAge();
    // Followers delete files when they next write their index.
    if (cluster_) world_.RunFor(2 * world_.scenario.broker.index_period);
    for (Host* host : hosts_) RequireLittleLeft(host->SegmentsOnDisk());
    const Effort before = EffortSoFar();
    for (int i = 0; i < 2; ++i) PassAnAge();
    world_.Require(EffortSoFar().changes == before.changes, "an idle broker goes on writing");
    world_.Require(EffortSoFar().jobs - before.jobs < 100, "an idle broker keeps itself busy");
    if (cluster_) Await([&] { return cluster_->FindDifference(); });
    world_.Require(operator_.Ask("list_branches {}").list_branches().branches().empty(),
                   "a rollback-only branch stays for ever");
  }

  void RequireLittleLeft(const std::vector<LogPosition>& segments) {
    // The operator's audit trail can make the last checkpoint fill one of these tiny segments.
    const bool checkpoint_is_large =
        segments.size() == 3 &&
        segments[2] - segments[1] >= world_.scenario.broker.log.segment_size;
    world_.Require(segments.size() <= 2 || checkpoint_is_large, segments.size(),
                   " segments stay, though nothing in them is owed");
  }

  Effort EffortSoFar() {
    Effort effort;
    for (Host* host : hosts_) {
      effort.changes += host->disk().changes();
      effort.jobs += host->jobs_run();
    }
    return effort;
  }

  // Long enough for any producer id to expire and any segment to age, whatever the clock has done.
  void PassAnAge() {
    Leap(world_.clock_travel() + world_.scenario.broker.retention.age + 2h);
    world_.RunFor(2s);
  }

  void AwaitDeliveries(Groups::Debts debts) {
    Await([&] {
      group_operator_.Redrive();
      std::string debt = model_.groups().FindDebt(debts);
      if (debt.empty() && debts == Groups::Debts::kAll) debt = model_.queues().FindDebt();
      return debt.empty() ? "" : "promises 2, 4 and 6: " + debt;
    });
  }

  // Runs the world until there is no complaint.
  void Await(absl::FunctionRef<std::string()> complain) {
    const Millis end = world_.now() + kTimeToSettle;
    for (Millis pause = 1s; !world_.has_failed(); pause *= 2) {
      const std::string complaint = complain();
      if (complaint.empty()) return;
      world_.Require(world_.now() < end, complaint);
      world_.RunFor(pause);
    }
  }

  v1::GetStatusResponse Status() { return operator_.Ask("get_status {}").get_status(); }
  Host& SomeHost() { return cluster_ ? cluster_->SomeNode() : *single_; }
  bool reads_by_queue() const { return world_.scenario.queue_consumers > 0; }
  Random& random() { return world_.random; }

  World world_;
  Databases databases_;
  Model model_{world_};
  // One or the other.
  std::optional<Host> single_;
  std::optional<Cluster> cluster_;
  const Hosts hosts_ = SetUpHosts();
  Network network_{world_, hosts_};
  Operator operator_{world_, network_, databases_};
  GroupOperator group_operator_{world_, operator_};
  QueueOperator queue_operator_{world_, operator_};
  std::vector<std::unique_ptr<Client>> clients_;
};

}  // namespace

Report Simulate(std::uint64_t seed, const RunOptions& options) {
  return Simulation(seed, options).Run();
}

}  // namespace escrow::sim
