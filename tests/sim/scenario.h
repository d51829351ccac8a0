// What a seed settles before its run begins.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "broker/runtime/options.h"
#include "tests/sim/random.h"

namespace escrow::sim {

inline constexpr std::array kTopics{"orders", "refunds", "audit"};
inline constexpr std::array kProducerGroups{"shop", "bank"};
// Two services are in it, as RocketMQ's clients are when they have no access keys.
inline constexpr const char* kSharedGroup = "keyless";
inline constexpr std::array kConsumerGroups{"billing", "mail"};
// It reads the first topic by queue.
inline constexpr const char* kQueueGroup = "shipping";
inline constexpr const char* kRetryTopic = "%RETRY%shipping";
inline constexpr int kMostQueues = 6;
// A property of a message that its consumer hands back itself: the offset that it had.
inline constexpr const char* kCopyOf = "copy of";
inline constexpr std::uint64_t kRoomyDisk = kGiB;
inline constexpr const char* kWantedTag = "wanted";
// In their standard spelling.
inline constexpr std::array kFilters{kWantedTag, "other", "other || wanted", "*"};
// JMS selectors, each with the tags that it matches.
struct Selector {
  const char* text = nullptr;
  const char* tags = nullptr;
};
inline constexpr std::array kSelectors{
    Selector{"JMSType LIKE 'w_n%'", kWantedTag},
    Selector{"JMSType = 'other' AND JMSPriority * 2 = 0x8", "other"},
    Selector{"NOT JMSType IN ('other', 'wanted')", "noise"}};
// All messages of this topic soon expire, and its group has no consumer once the storm is over.
inline constexpr const char* kFleetingTopic = "quotes";
inline constexpr const char* kAbsentGroup = "ticker";
// It is deleted now and then, and the model follows only its dead letters.
inline constexpr const char* kScratchTopic = "scratch";
// Visitors come and go in this temporary group, and pull as the stranger now and then.
inline constexpr const char* kLobbyTopic = "lobby";
inline constexpr const char* kLobbyGroup = "guests";
inline constexpr const char* kStranger = "stranger";
inline constexpr Millis kVisitorsLease = 12h;

// Each seed has some faults often and others never, since one fault can hide another.
struct Scenario {
  static Scenario Draw(Random& random, int nodes);
  std::string ToString() const;
  bool is_cluster() const { return nodes > 1; }

  runtime::Options broker;
  std::uint64_t disk_capacity = kRoomyDisk;
  Millis storm = 7s;
  int nodes = 1;
  std::size_t min_in_sync = 2;
  Millis replica_timeout{};
  bool removes_nodes = false;
  bool loses_etcd = false;
  bool rots = false;
  bool begins_as_single_broker = false;
  // One node's disk has little more than its reserve for the whole storm.
  bool has_a_small_disk = false;
  // The storm's first part has no client but the witness, since only an idle leader that was
  // deposed could answer a read, and only idle logs differ in nothing but their epochs.
  Millis prelude{};
  // In percent of a cluster's faults after the prelude.
  std::uint32_t ambushes = 0;

  // The longest of each.
  Millis job_time{};
  Millis latency{};
  Millis between_sends{};
  Millis between_faults{};
  std::uint32_t body_size = 0;

  // In percent.
  std::uint32_t network_faults = 0;
  std::uint32_t failing_starts = 25;
  std::uint32_t failing_etcd_requests = 0;
  // Of the true rate.
  int fastest_clock = 100;
  std::uint32_t client_lapses = 0;
  std::uint32_t forced_decisions = 0;
  bool lets_expire = false;
  std::uint32_t delays = 0;
  std::uint32_t expiries = 0;
  std::uint32_t ordering_keys = 0;
  std::uint32_t events = 0;
  std::uint32_t for_rollback = 0;
  // The first consumer group gives up on messages soon, and the last has consumers with `kFilters`.
  bool buries = false;
  bool filters = false;
  // In percent: of the first group's deliveries, and of the operator's chances.
  std::uint32_t rejections = 0;
  std::uint32_t redrives = 0;
  // Some messages crash the first group's consumers.
  bool poison = false;
  bool seeks = false;
  bool deletes = false;
  bool resends = false;
  // On unacknowledged messages, or on those that wait.
  bool has_tight_limits = false;
  bool shares_a_group = false;
  // Instances of one transactional id, which fence each other.
  int transformers = 0;
  // XA transaction managers.
  int managers = 0;
  // Of kQueueGroup.
  int queue_consumers = 0;
  bool locks_queues = false;
  bool changes_queues = false;
  int visitors = 0;
};

}  // namespace escrow::sim
