// What the scenarios need beyond the SDKs: the operator's view, and a client that misbehaves.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace escrow::bench {

// One connection, for one run of the broker.
class Probe {
 public:
  struct Totals {
    std::uint64_t undecided = 0;
    std::uint64_t topics = 0;
    std::uint64_t log_bytes = 0;
  };
  struct Listing {
    std::string topic;
    bool without_parked = false;
    bool first_page_only = false;
  };

  explicit Probe(const std::string& address);
  ~Probe();

  absl::StatusOr<Totals> GetTotals();
  // Of a node, once it has reached etcd.
  absl::Status InitCluster();
  // The broker's epoch, if it serves as the leader with so many nodes in sync and connected.
  std::optional<std::uint64_t> EpochIfLeading(std::size_t in_sync);
  // Pages through the undecided transactions as `escrowctl txn list` does.
  absl::StatusOr<std::uint64_t> CountListed(const Listing& listing);
  // All that were ever released to the topic.
  absl::StatusOr<std::uint64_t> CountMessages(const std::string& topic);
  absl::Status CreateTopic(const std::string& topic);
  // Makes the topic too.
  absl::Status CreateGroup(const std::string& group, const std::string& topic);

  // Asks for all that the topic has and will get, and never reads a reply.
  absl::Status PullAndNeverRead(const std::string& group, const std::string& topic);

 private:
  struct Link;

  std::unique_ptr<Link> link_;
};

}  // namespace escrow::bench
