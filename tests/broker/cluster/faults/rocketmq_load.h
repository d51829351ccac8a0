// Load through one of RocketMQ's own clients, on a topic of its own.
//
// The programs are in clients/. Their arguments are TOPIC, JOURNAL, HURRY_FILE, STOP_FILE and the
// nodes' addresses. One prints "connected" and writes until STOP_FILE exists, and then prints
// "stopped". It goes on consuming and answering checks. It appends what it is told to JOURNAL, a
// line for each event:
//
//   wrote FATE BODY               FATE is acknowledged, rolled-back or unknown
//   saw OFFSET BODY
//   delivered OFFSET BODY GROUP
//   acked BODY
//   checked
//   violation TEXT
#pragma once

#include <fstream>
#include <string>
#include <vector>

#include "tests/broker/cluster/faults/history.h"
#include "tests/broker/cluster/faults/pace.h"
#include "tests/broker/rocketmq/clients/client_process.h"

namespace escrow::testing {

class RocketMqLoad {
 public:
  enum class Protocol : std::uint8_t { kGrpc, kRemoting };

  static std::string TopicOf(Protocol protocol);

  RocketMqLoad(Protocol protocol, const std::vector<std::string>& brokers, const Pace& pace);

  // These throw if the program does not get that far.
  void AwaitConnected() const { Await("connected"); }
  void StopWriting() const;

  const std::string& topic() const { return topic_; }
  // These first read what is new in the journal.
  const History& history();
  std::size_t checks();

 private:
  void Await(const std::string& line) const;
  void ReadJournal();
  void Record(const std::string& event);

  const std::string topic_;
  const TempDir dir_;
  std::ifstream journal_;
  // The beginning of a line that is still being written.
  std::string unfinished_;
  History history_;
  std::size_t checks_ = 0;
  const ClientProcess client_;
};

}  // namespace escrow::testing
