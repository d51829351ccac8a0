// Steady, modest load on a cluster through the SDKs, with all that it is told kept in a history.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "escrow/consumer.h"
#include "escrow/producer.h"
#include "tests/broker/cluster/faults/history.h"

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
  explicit Workload(WorkloadOptions options);

  // Waits until so many more writes have been acknowledged.
  [[nodiscard]] bool Progresses(std::size_t writes = 20) const;
  // Stops writing, and waits until all is decided and consumed. For a cluster that is well.
  void Settle();
  // Reads the whole topic, and gives the broken promises.
  std::vector<std::string> Judge();

  const History& history() const { return history_; }
  // Of the clients that know every address.
  std::vector<std::string> failed_calls() const;
  std::size_t checks() const { return checks_; }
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
  std::vector<std::string> ReadTopic();

  const WorkloadOptions options_;
  History history_;
  std::atomic<std::size_t> checks_ = 0;
  mutable std::mutex mutex_;
  std::vector<std::string> failed_calls_;
  // Its group acknowledges nothing, so that retention has to keep the whole topic.
  Consumer keeper_;
  // Answers checks when the writers are gone.
  Producer checker_;
  std::vector<std::jthread> readers_;
  std::vector<std::jthread> writers_;
};

}  // namespace escrow::testing
