// Sending: transactional messages, and plain ones with confirms.
//
//   auto producer = escrow::Producer::Connect(
//       {.brokers = {"localhost:8081"}, .group = "orders", .on_check = LookUpOrder}).value();
//   auto result = producer.SendInTransaction(
//       {.topic = "orders", .body = json},
//       [&](const std::string& id) { return Insert(id) ? escrow::Commit() : escrow::Rollback(); });
//
// Blocking calls wait for room in the send buffer and then for the broker's reply, which comes once
// the request is on disk. A call whose name ends in `Async` never waits. If it returns OK, its
// callback runs exactly once, on the SDK's I/O thread; otherwise the callback never runs.
// Callbacks must be quick and must not throw. They may make `Async` calls; a blocking call there
// fails as `kWouldDeadlock`.
//
// Requests are batched, and are repeated after a reconnect without making duplicates.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/check.h"
#include "escrow/connection_options.h"
#include "escrow/errors.h"
#include "escrow/message.h"
#include "escrow/transaction.h"

namespace escrow {

namespace sdk {
class ProducerCore;
class Stager;
}  // namespace sdk

struct ProducerOptions {
  // HOST:PORT addresses, tried in turn.
  std::vector<std::string> brokers;
  // The instances of one service, which share a database and answer for each other's transactions.
  std::string group;
  // Answers for halves that were not sent through a guard (escrow/guard.h). Without it, the
  // producer is asked only about halves of the databases on which it has a guard.
  CheckCallback on_check;
  // How many checks run at once, each on a thread that is started when first needed. 1 to 1,024.
  std::uint32_t max_checks_in_flight = 8;
  // The send buffer holds sends and prepares until they are answered. When it is full, blocking
  // calls wait and `Async` calls fail as `kBufferFull`. An empty buffer takes a request of any
  // size, and decisions need no room in it.
  std::size_t max_buffered_requests = 16384;
  std::size_t max_buffered_bytes = std::size_t{64} << 20;
  ConnectionOptions connection;
  // Names one instance of the service, across its restarts. Connecting rolls back the open
  // transactions of the group's previous producer with this id, whose sends then fail as `kFenced`.
  std::string transactional_id;
};

struct PrepareOptions {
  // How long the broker waits for a decision before its first check, up to 24 hours.
  // 0 means the broker's setting.
  std::chrono::milliseconds check_after{0};
};

struct TransactionOptions {
  // From its first operation until it must be committed or prepared. 1 ms to 24 hours.
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
};

struct RollbackOptions {
  // Leaves the acknowledged messages with this consumer, on renewed leases and with the same
  // receipts, instead of giving them back to the group.
  bool keep_leases = false;
};

// A confirmed plain send.
struct Sent {
  std::string id;
  // One for each message, in order.
  std::vector<Placement> placements;
};

// A transaction whose decision is on the broker's disk.
struct Decided {
  std::string id;
  // False if it was rolled back.
  bool committed = false;
  // Whether the broker had this decision already: from a check, or a try whose reply was lost.
  bool repeated = false;
  // One for each message: after a commit, or after a rollback if any was marked `on_rollback`.
  std::vector<Placement> placements;
};

template <typename Result>
using Completion = absl::AnyInvocable<void(absl::StatusOr<Result>)>;

// A half message: on the broker's disk, and invisible to consumers.
//
// Until the handle decides or is dropped, this process answers checks of the transaction with
// "unknown", since the local work may still be under way. Dropping it leaves the decision to the
// check-back. The first decision wins: repeating it is OK, and the opposite one is a `kConflict`.
// A handle is for one thread at a time, and may outlive its producer.
class Prepared {
 public:
  Prepared(Prepared&& other) noexcept;
  Prepared& operator=(Prepared&& other) noexcept;
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;
  ~Prepared();

  // Store it with the local work, so that the check callback can find it.
  const std::string& id() const { return id_; }

  absl::StatusOr<Decided> Commit();
  absl::StatusOr<Decided> Rollback();
  // The handle may be dropped before `done` runs.
  absl::Status CommitAsync(Completion<Decided> done);
  absl::Status RollbackAsync(Completion<Decided> done);

 private:
  friend class sdk::ProducerCore;
  friend class sdk::Stager;

  Prepared(std::shared_ptr<sdk::ProducerCore> core, std::string id);
  absl::Status DecideAsync(bool commit, Completion<Decided> done);
  void AllowChecks();

  std::shared_ptr<sdk::ProducerCore> core_;
  std::string id_;
  bool holds_off_checks_ = true;
};

// Sends, to any topics, and acks that take effect together: up to 100,000 by the broker's default.
//
// They are gathered, and staged at the broker a mebibyte at a time, so a small transaction is one
// round trip. It is *open* until it is committed or prepared. An open one is rolled back by its
// first error, which later calls repeat; by its time-out or a lost connection, which the next call
// reports as `kConflict`; and by dropping the handle. A handle is for one thread at a time, and may
// outlive its producer. One that has been moved from may only be assigned to or destroyed.
class StagedTransaction final : public Transaction {
 public:
  StagedTransaction(StagedTransaction&& other) noexcept;
  StagedTransaction& operator=(StagedTransaction&& other) noexcept;
  StagedTransaction(const StagedTransaction&) = delete;
  StagedTransaction& operator=(const StagedTransaction&) = delete;
  ~StagedTransaction() override;

  const std::string& id() const override;

  // A message marked `on_rollback` is staged at once.
  absl::Status Send(Message message) override;

  // Once it is staged, the message is held whatever its lease, and a rollback gives it back. If it
  // has gone to another consumer by then, the transaction fails as `kLeaseLost`.
  absl::Status Ack(const Receipt& receipt);

  // Stages what has been gathered.
  absl::Status Flush();

  // After `kOutcomeUnknown`, this or `Rollback` finds out. Any other error means a rollback.
  absl::StatusOr<Decided> Commit();

  // Ends the time-out. From here it is settled like any half: by the handle or by one check-back.
  absl::StatusOr<Prepared> Prepare(const PrepareOptions& options = {});

  // OK too if it has been rolled back already.
  absl::StatusOr<Decided> Rollback(const RollbackOptions& options = {});

 private:
  friend class Producer;
  friend class Tcc;

  explicit StagedTransaction(std::unique_ptr<sdk::Stager> stager);

  std::unique_ptr<sdk::Stager> stager_;
};

// One connection. Thread-safe: share one across the process.
class Producer {
 public:
  // Does the work that the message announces, and says how it ended.
  using LocalWork = std::function<Verdict(const std::string& transaction_id)>;

  // Tries each address once. From then on the producer reconnects by itself.
  static absl::StatusOr<Producer> Connect(ProducerOptions options);

  // The same, but it also succeeds while no broker answers. Until one does, a guard's transactions
  // go into its outbox, and other sends fail. Bad options and refused credentials are still errors.
  static absl::StatusOr<Producer> Start(ProducerOptions options);

  // A producer that has been moved from may only be assigned to or destroyed.
  Producer(Producer&& other) noexcept;
  Producer& operator=(Producer&& other) noexcept;
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;
  // Closes with the default time-out.
  ~Producer();

  // Prepares the message, runs `local_work` on this thread, and passes its verdict on.
  //
  // If the prepare fails, the work does not run. Once it has run there are two errors: `kConflict`,
  // and `kOutcomeUnknown` if it threw, returned `Unknown`, or its verdict could not be confirmed.
  // The check-back then settles the transaction, so do not repeat the work.
  absl::StatusOr<Decided> SendInTransaction(Message message, const LocalWork& local_work,
                                            const PrepareOptions& options = {});

  // The first step of the same, for callers that decide by themselves.
  absl::StatusOr<Prepared> Prepare(Message message, const PrepareOptions& options = {});
  absl::Status PrepareAsync(Message message, Completion<Prepared> done,
                            const PrepareOptions& options = {});

  // A transaction of many messages and acks. Any number may be open at once.
  StagedTransaction Begin(const TransactionOptions& options = {});

  // Decide by id, as after `kOutcomeUnknown` or a restart.
  absl::StatusOr<Decided> Commit(const std::string& transaction_id);
  absl::StatusOr<Decided> Rollback(const std::string& transaction_id);

  // Releases a message at once.
  absl::StatusOr<Sent> Send(Message message);
  absl::Status SendAsync(Message message, Completion<Sent> done);

  // Releases 1 to 1,024 messages of at most 8 MiB together, for any topics: all or none.
  absl::StatusOr<Sent> SendBatch(std::vector<Message> messages);
  absl::Status SendBatchAsync(std::vector<Message> messages, Completion<Sent> done);

  // Cancels a delayed message that has been sent or committed, unless it is `kTooLate`. The id is
  // that of its send or transaction, with ".1", ".2"... for a batch's later messages.
  absl::Status Recall(const std::string& message_id);

  // Refuses new sends, waits for running check callbacks, and gives unanswered requests `timeout`
  // to finish. Those that do not are failed, and so is Close. No callback runs afterwards.
  absl::Status Close(std::chrono::milliseconds timeout = kDefaultCloseTimeout);

 private:
  friend class Guard;
  friend class TransactedSession;
  friend class XaSession;

  explicit Producer(std::shared_ptr<sdk::ProducerCore> core);

  std::shared_ptr<sdk::ProducerCore> core_;
};

}  // namespace escrow
