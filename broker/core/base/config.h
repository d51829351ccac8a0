// The core's settings and fixed limits. docs/limits.md lists them for users.
#pragma once

#include <cstddef>
#include <cstdint>

#include "broker/core/base/time.h"
#include "common/request_limits.h"
#include "common/units.h"

namespace escrow::core {

struct Config {
  Millis check_after = std::chrono::seconds(6);
  // The wait after an "unknown" doubles from the first of these to the second.
  Millis check_interval = std::chrono::seconds(5);
  Millis check_interval_max = std::chrono::minutes(1);
  Millis check_timeout = std::chrono::seconds(5);
  std::uint32_t max_checks = 15;
  bool roll_back_when_exhausted = false;
  // How long a "roll back" from a producer that may have another database can be overturned by a
  // commit. It outlasts a weekend.
  Millis rollback_grace = std::chrono::hours(72);
  bool auto_create = true;
  // How long an event's identity stays taken. 0 lets every event through.
  Millis dedup_window = std::chrono::hours(24);

  std::size_t max_pending_per_group = 2'000'000;
  std::size_t max_pending = 4'000'000;
  // Committed, and waiting for their time or their ordering key.
  std::size_t max_held = 4'000'000;
  // Sends and acks: of one transaction, and of all undecided ones.
  std::size_t max_operations = 100'000;
  std::size_t max_pending_operations = 8'000'000;
  std::size_t max_topics = 100'000;
  // Pairs of consumer group and topic.
  std::size_t max_subscriptions = 100'000;
  std::size_t max_producers = 100'000;
  std::size_t max_branches = 10'000;
  std::size_t max_waiting_pulls = 100'000;
  // The memory for those pulls and their parsed filters.
  std::size_t max_waiting_pull_bytes = 128 * kMiB;
  // Batches of messages that filters are being tried on. Each takes up to 300 KiB.
  std::size_t max_filter_jobs = 64;
  // Delivered and not yet acknowledged.
  std::size_t max_unacked_per_subscription = 100'000;
  std::size_t max_unacked = 2'000'000;
  // The memory for messages that wait for their ordering key or for another filter.
  std::size_t max_waiting_bytes_per_subscription = 128 * kMiB;
  std::size_t max_waiting_bytes = 512 * kMiB;
  // For how long a group has to pull without a filter before it forgets it.
  Millis filter_memory = std::chrono::hours(24);
};

namespace limits {

using request_limits::kAttributeBytes;
using request_limits::kBody;
using request_limits::kBytesPerRequest;
using request_limits::kClientName;
using request_limits::kKeys;
using request_limits::kLinger;
using request_limits::kMessagesPerRequest;
using request_limits::kNackReason;
using request_limits::kName;
using request_limits::kOrderingKey;
using request_limits::kProperties;

inline constexpr std::size_t kRemark = 256;
inline constexpr std::size_t kRetryKey = 256;
inline constexpr Millis kRetryWindow = std::chrono::minutes(10);
inline constexpr Millis kDelay = std::chrono::days(366);
// A time of expiry before this one, which is in 1973, must be in seconds or a duration.
inline constexpr std::int64_t kEarliestExpiryMs = 100'000'000'000;
// How late a group may count a message as expired, if no pull comes upon it.
inline constexpr Millis kExpiryLag = std::chrono::seconds(10);
// Runs of messages that have expired behind others which their group has yet to reach.
inline constexpr std::size_t kExpiredRuns = 250'000;

inline constexpr Millis kProducerIdle = std::chrono::hours(1);
// Gaps in one producer's sequence numbers, beyond which its floor rises.
inline constexpr std::size_t kSequenceGaps = 1024;

inline constexpr Millis kCheckWait = std::chrono::hours(24);
inline constexpr Millis kRollbackGrace = std::chrono::days(30);
inline constexpr Millis kDefaultOpenTimeout = std::chrono::minutes(1);
inline constexpr std::uint32_t kChecksPerProducer = 1024;
inline constexpr std::size_t kChecksPerGroup = 4096;
inline constexpr std::size_t kGuardsPerProducer = 1024;
// Databases that a group's undecided transactions name.
inline constexpr std::size_t kGuardsPerGroup = 4096;
// Of the messages shown with a check or to an operator.
inline constexpr std::size_t kShownBytes = kMiB;
// Of one reply, so that it fits in a frame whatever the topics' names.
inline constexpr int kPlacements = 100'000;

// Of an Xid's global id, and of its qualifier.
inline constexpr std::size_t kXidPart = 64;
// Sessions that work in one branch at a time.
inline constexpr int kAssociations = 64;
// The most that `Config::max_branches` may be, so that a recovery scan fits in one reply.
inline constexpr std::size_t kBranches = 100'000;
inline constexpr Millis kRollbackOnlyKept = std::chrono::hours(1);

inline constexpr std::uint32_t kPullMessages = 4096;
inline constexpr std::uint32_t kReceiptsBehind = 1024;
inline constexpr std::uint32_t kDefaultPullMessages = 32;
inline constexpr std::uint32_t kPullBytes = 4 * kMiB;
inline constexpr std::uint32_t kDefaultPullBytes = kMiB;
inline constexpr Millis kPullWait = std::chrono::minutes(5);
inline constexpr Millis kLease = std::chrono::hours(12);
inline constexpr Millis kDefaultLease = std::chrono::seconds(30);
inline constexpr std::uint32_t kDefaultAttempts = 17;
inline constexpr int kBackOffSteps = 64;
inline constexpr std::uint32_t kQueues = 1024;
// The log's format counts on this one; see records::Entry.
inline constexpr std::uint32_t kDefaultQueues = 4;
inline constexpr Millis kQueueLock = std::chrono::seconds(40);
// After its last call, a consumer that reads by queue counts as there for this long.
inline constexpr Millis kQueueConsumerSilence = std::chrono::seconds(30);
// Groups that read by queue may have this many queues in all for each of `max_subscriptions`.
inline constexpr std::size_t kQueuesPerSubscription = 8;
// Of those that were read by queue, the ends of this many are remembered.
inline constexpr std::size_t kDeletedTopics = 10'000;
inline constexpr std::size_t kClientId = 256;
inline constexpr std::size_t kMembersPerGroup = 1024;
inline constexpr std::size_t kMembers = 100'000;

inline constexpr std::size_t kOwner = 128;
inline constexpr std::size_t kDefinition = 16 * kKiB;
inline constexpr Millis kDefaultLinger = std::chrono::seconds(10);
// There may be as many attachments as `max_subscriptions`, of which an access key has one share.
inline constexpr std::size_t kAttachmentShares = 4;
// More streams than this keep an owner attached only while the average is below it.
inline constexpr std::size_t kStreamsOfAnyAttachment = 4;
inline constexpr int kListedOwners = 8;
// Ids are never used again, and the last ones are kept for lasting topics.
inline constexpr std::uint32_t kTemporaryTopicIds = 4'000'000'000;

inline constexpr std::size_t kFilterBytes = 8 * kKiB;
inline constexpr int kFilterDepth = 32;
// Of the filters that are remembered. Further ones count as "*".
inline constexpr std::size_t kFiltersPerSubscription = 16;
inline constexpr std::size_t kRememberedFilterBytes = 16 * kMiB;
// Each subscription has this much, whatever the others take of `Config::max_waiting_bytes`.
inline constexpr std::size_t kWaitingBytesOfAny = 16 * kKiB;
// While a suspect is leased, the next one waits this long.
inline constexpr Millis kBetweenSuspects = std::chrono::seconds(1);
// Of the messages that one redrive reads.
inline constexpr std::size_t kRedriveBytes = 16 * kMiB;

// Bytes on their way to clients. Over these, nothing more is read for them.
inline constexpr std::size_t kUnsentBytesPerSession = 8 * kMiB;
inline constexpr std::size_t kUnsentBytes = 256 * kMiB;
// Beyond that, this much more is kept for small replies to clients that have read everything.
inline constexpr std::size_t kUnsentSmallBytes = 64 * kMiB;
inline constexpr std::uint32_t kSmallReply = 64 * kKiB;

inline constexpr std::uint32_t kPageSize = 1000;
inline constexpr std::uint32_t kDefaultPageSize = 100;
inline constexpr std::size_t kExaminedPerPage = 50'000;
inline constexpr std::size_t kHistoryEvents = 1000;
inline constexpr std::size_t kAuditEntries = 4096;
inline constexpr int kAuditTargets = 16;
inline constexpr int kListedMembers = 100;
inline constexpr std::size_t kGenerations = 8;
inline constexpr int kDeathsPerRead = 256;

}  // namespace limits
}  // namespace escrow::core
