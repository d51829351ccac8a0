// All that the core knows of the world: where it writes, what it can look up, what it wants sent.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "broker/core/base/records.h"
#include "broker/core/base/time.h"
#include "broker/core/filter/filter.h"
#include "broker/core/state/topics.h"
#include "common/extent.h"
#include "escrow/v1/broker.pb.h"

namespace escrow::core {

// What the leases of one pull have in common.
struct LeaseTerms {
  SubscriptionId subscription{};
  Millis length{};
};

// Something to send to a client, once everything written before it is committed.
struct Effect {
  SessionId session{};
  std::variant<v1::Reply, v1::Check> message;
  // The core holds no bodies. These are to be read into `message`, one for each of its deliveries,
  // messages or entries.
  std::vector<Extent> to_load;
  // To be reported with Core::Sent() once the message has left.
  std::size_t charged_bytes = 0;
  // For a read: the messages that do not match this are left out once they are loaded.
  std::shared_ptr<const Filter> filter;
  // For a pull that has handed out messages.
  std::optional<LeaseTerms> leases;
};

enum class WantedBy : std::uint8_t { kPull, kOtherFilter, kNobody };

// A request to try a filter on messages, answered by Core::OnFiltered().
struct FilterJob {
  std::uint64_t ticket = 0;
  std::shared_ptr<const Filter> filter;
  // Tried on what `filter` does not match.
  std::vector<v1::Filter> others;
  std::vector<Extent> bodies;
};

// From the most to the least.
enum class DiskRoom : std::uint8_t { kEnough, kScarce, kOnlyToFreeSpace, kNone };

// What the runtime has told the core of its own condition.
struct Pressure {
  // While set, this is the answer to whatever would begin something new.
  Refusal new_work_refusal;
  DiskRoom disk_room = DiskRoom::kEnough;
  // How often the room has stopped being enough.
  std::uint64_t shortages = 0;
  // The broker is shutting down, so a stream that ends says nothing about its client.
  bool draining = false;
};

// Keeps the order of its calls. What one command writes is committed whole or not at all.
class Journal {
 public:
  virtual ~Journal() = default;

  virtual Extent WriteBody(const v1::StoredMessage& message) = 0;
  virtual void WriteRecord(const records::Record& record) = 0;
  virtual void Emit(Effect&& effect) = 0;
  virtual void StartFilterJob(FilterJob job) = 0;
};

struct TopicEntry {
  std::uint64_t offset = 0;
  Extent item;
  std::int64_t released_at_ms = 0;
  LogPosition released_in{};
  OrderingKey key = OrderingKey::kNone;
  // On a dead-letter topic and on kRedriveTopic, whose entries have no key.
  TopicId origin_topic{};
  std::uint64_t origin_offset = 0;
  // As in records::Entry.
  std::uint32_t queue = 0;
  std::int64_t expires_at_ms = 0;
  // The size of the records::Entry::death that goes with it.
  std::uint32_t death_bytes = 0;

  bool HasExpired(std::int64_t now_ms) const {
    return expires_at_ms != 0 && expires_at_ms <= now_ms;
  }

  void SaveTo(records::Entry& entry, TopicId topic) const {
    SetEntry(entry, topic, offset, item);
    entry.set_key(Raw(key));
    entry.set_origin_topic(Raw(origin_topic));
    entry.set_origin_offset(origin_offset);
    entry.set_queue(queue);
    entry.set_expires_at_ms(expires_at_ms);
  }
};

// A transaction or plain send that has a message with some key.
struct KeyMatch {
  std::int64_t sent_at_ms = 0;
  TransactionId id;
  std::uint32_t part = 0;
};

// An offset of a topic, which may be hidden.
struct TopicOffset {
  TopicId topic{};
  std::uint64_t offset = 0;

  auto operator<=>(const TopicOffset&) const = default;
};

// A record that the index has found, not yet read.
struct RecordRef {
  Extent extent;
  std::int64_t at_ms = 0;
};

// What has become of messages after their send. Each answer is empty once retention has taken the
// record, and costs about one page of the index.
class Trails {
 public:
  using Found = absl::StatusOr<std::optional<RecordRef>>;

  virtual ~Trails() = default;

  // The record by which the message stopped being owed to the subscription.
  virtual Found FindFinish(SubscriptionId id, std::uint64_t offset) = 0;
  // Its latest nack or lapse.
  virtual Found FindFailure(SubscriptionId id, std::uint64_t offset) = 0;
  // The first commit of an offset past this one.
  virtual Found FindCommit(SubscriptionId id, std::uint32_t queue, std::uint64_t offset) = 0;
  // On kHalfTopic, the release of a held message. On kRedriveTopic, the redrive. On a dead-letter
  // topic, the record that has the letter's death.
  virtual Found FindNote(TopicOffset place) = 0;
  // The record that last added this filter to a subscription.
  virtual Found FindFilter(std::uint64_t hash) = 0;
  // The message's copies, and its entries that retention has written forward.
  virtual absl::StatusOr<std::vector<TopicOffset>> FindPlaces(MessageId id, std::size_t limit) = 0;
  // Every message with the key, newest first, from `from` on.
  virtual absl::StatusOr<std::vector<KeyMatch>> FindMessages(const std::string& key, KeyMatch from,
                                                             std::size_t limit) = 0;
};

// Serves the commands that are about the broker's files.
class Storage {
 public:
  virtual ~Storage() = default;
  virtual void Describe(v1::GetStatusResponse& status) const = 0;
  // Unless it refuses, it fills `reply` and gives it to Core::Answer().
  virtual Refusal ReadLog(SessionId session, const v1::ReadLogRequest& request,
                          const v1::Reply& reply) = 0;
};

// What has been written and is still retained, committed or not. Applying a record never uses it.
class History {
 public:
  using EntryVisitor = absl::FunctionRef<void(TopicId, const TopicEntry&)>;

  virtual ~History() = default;

  // The first `limit` entries with offsets in [first, end).
  virtual absl::StatusOr<std::vector<TopicEntry>> ReadTopic(const Topic& topic, std::uint64_t first,
                                                            std::uint64_t end,
                                                            std::size_t limit) = 0;
  // Visits the entries whose items lie in [from, to), by topic and offset.
  virtual absl::Status VisitEntries(LogPosition from, LogPosition to, EntryVisitor visit) = 0;
  virtual absl::StatusOr<std::optional<records::Record>> FindOutcome(TransactionId id) = 0;
  // The latest Sent or Staged record with this key, unless it is older than `window`.
  virtual absl::StatusOr<std::optional<records::Record>> FindRetryKey(const std::string& key,
                                                                      Millis window) = 0;
  // How long ago the identity was last taken.
  virtual absl::StatusOr<std::optional<Millis>> FindIdentity(EventIdentity identity) = 0;
  // The transaction's first ops, other than its decision.
  virtual absl::StatusOr<std::vector<records::Record>> FindOps(TransactionId id,
                                                               std::size_t limit) = 0;
  // Newest first, from `from` on.
  virtual absl::StatusOr<std::vector<KeyMatch>> FindByKey(const std::string& key, KeyMatch from,
                                                          std::size_t limit) = 0;
  // Newest first, from this offset of the op topic back.
  virtual absl::StatusOr<std::vector<records::Record>> FindConflicts(std::uint64_t from,
                                                                     std::size_t limit) = 0;
  // The latest op that dismissed the transaction's conflicts.
  virtual absl::StatusOr<std::optional<records::Record>> FindDismissal(TransactionId id) = 0;
  // Of what was written at `position` with this time on it, though the clock has been set since.
  virtual Millis AgeOf(LogPosition position, std::int64_t at_ms) const = 0;
  virtual std::int64_t TimeOf(LogPosition position, std::int64_t at_ms) const = 0;
  // For the rare command that has to look into a message. Others have effects load them.
  virtual absl::StatusOr<v1::StoredMessage> ReadBody(Extent body) = 0;
  virtual absl::StatusOr<records::Record> ReadRecord(Extent extent) = 0;
  virtual Trails& trails() = 0;
};

}  // namespace escrow::core
