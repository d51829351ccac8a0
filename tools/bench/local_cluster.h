// etcd and three brokers on loopback and temporary directories. They die with the calling thread.
#pragma once

#include <array>
#include <optional>

#include "absl/status/statusor.h"
#include "tools/bench/scale/broker_child.h"

namespace escrow::bench {

class LocalCluster {
 public:
  static constexpr std::size_t kNodes = 3;

  LocalCluster() = default;
  LocalCluster(const LocalCluster&) = delete;
  LocalCluster& operator=(const LocalCluster&) = delete;
  ~LocalCluster();

  absl::Status Start(const std::filesystem::path& parent, const std::vector<std::string>& flags);
  // The number of the leader, if one serves with every node in sync.
  std::optional<std::size_t> WholeLeader();
  absl::StatusOr<std::size_t> AwaitLeader();

  // The numbers go round.
  BrokerChild& node(std::size_t number) { return nodes_.at(number % kNodes); }
  // Of the leader that was last found.
  std::uint64_t epoch() const { return epoch_; }

 private:
  absl::Status StartEtcd(const std::string& client_url, const std::string& peer_url);

  std::filesystem::path directory_;
  // Keep the ports from being handed out to others.
  std::vector<int> sockets_;
  pid_t etcd_ = -1;
  std::array<BrokerChild, kNodes> nodes_;
  std::uint64_t epoch_ = 0;
};

}  // namespace escrow::bench
