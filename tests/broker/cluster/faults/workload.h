// Load on a cluster through the SDKs and RocketMQ's clients, with all that they are told kept in a
// history for each protocol.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "escrow/consumer.h"
#include "escrow/producer.h"
#include "tests/broker/cluster/faults/history.h"
#include "tests/broker/cluster/faults/pace.h"
#include "tests/broker/cluster/faults/rocketmq_load.h"

namespace escrow::testing {

struct WorkloadOptions {
  std::vector<std::string> brokers;
  std::uint64_t seed = 0;
  // Adds a writer and a reader at each node alone, with time-outs so short that calls fail.
  bool impatient_clients = true;
  // Adds bulk on a topic that nobody is owed, so that retention has work.
  bool ballast = false;
};

class Workload {
 public:
  using Clock = std::chrono::steady_clock;

  // Starts the SDKs' clients.
  explicit Workload(WorkloadOptions options);

  // Starts these too, and returns once they have connected. For a cluster that is well.
  void Add(const std::vector<RocketMqLoad::Protocol>& protocols);
  Pace& pace() { return pace_; }
  // Sends a message now, as a client that knows every address. Gives when the call has returned.
  std::future<Clock::time_point> Probe();
  // While this is on, the cluster may refuse sends for want of room.
  void ExcuseFullDisk(bool excused) { is_full_disk_excused_ = excused; }

  // Hurries until so many more of the SDKs' writes have been acknowledged.
  [[nodiscard]] bool Progresses(std::size_t writes = 20);
  // Waits for so many more in each of RocketMQ's protocols.
  [[nodiscard]] bool RocketMqProgresses(std::size_t writes = 1);
  // Returns once every write is in its history and decided. For a cluster that is well.
  void StopWriting();
  // Also waits until all is consumed.
  void Settle();
  // Reads each protocol's whole topic, and gives the broken promises, as "TOPIC: what".
  std::vector<std::string> Judge();
  // A table with a row for each protocol.
  std::string Summary();

  // Of the clients that know every address.
  std::vector<std::string> failed_calls() const;
  // How many of its messages retention has deleted.
  std::uint64_t DeletedBallast();

 private:
  struct Writer {
    Producer producer;
    std::string name;
    std::mt19937_64 random;
    bool patient = false;
    std::uint64_t writes = 0;

    std::vector<std::string> NewBodies(const std::string& kind, std::size_t count);
  };

  void AddWriter(std::vector<std::string> brokers, bool patient);
  void AddReader(std::vector<std::string> brokers, bool patient);
  Producer ConnectProducer(std::vector<std::string> brokers, bool patient);
  void WriteBatch(Writer& writer);
  void WriteHalf(Writer& writer);
  void WriteStaged(Writer& writer);
  void Consume(Consumer& consumer);
  void SawPlaced(const std::vector<escrow::Placement>& placements,
                 const std::vector<std::string>& bodies);
  // Gives whether the call succeeded.
  bool Note(const absl::Status& status, bool patient);
  std::vector<std::string> ReadTopic(const std::string& name);

  const WorkloadOptions options_;
  History history_;
  Pace pace_;
  std::atomic<std::size_t> checks_ = 0;
  std::size_t probes_ = 0;
  std::atomic<bool> is_full_disk_excused_ = false;
  mutable std::mutex mutex_;
  std::vector<std::string> failed_calls_;
  // Its group acknowledges nothing, so that retention has to keep the whole topic.
  Consumer keeper_;
  // Answers checks when the writers are gone.
  Producer checker_;
  std::deque<RocketMqLoad> rocketmq_;
  std::vector<std::jthread> readers_;
  std::vector<std::jthread> writers_;
};

}  // namespace escrow::testing
