// Sending and receiving in transactions, one after another, as in JMS.
//
//   auto session = escrow::TransactedSession::Connect(
//       {.brokers = {"localhost:8081"}, .group = "billing"}).value();
//   const escrow::Pulled orders = session.Receive("orders").value();
//   for (const escrow::Delivery& order : orders.deliveries) {
//     if (!session.Send({.topic = "invoices", .body = Invoice(order.body())}).ok()) break;
//   }
//   auto decided = session.Commit();
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/consumer.h"
#include "escrow/producer.h"

namespace escrow {

struct SessionOptions {
  // HOST:PORT addresses, tried in turn.
  std::vector<std::string> brokers;
  // Both the consumer group and the producer group.
  std::string group;
  // As in `ProducerOptions`. A fenced session cannot receive either.
  std::string transactional_id;
  // For each transaction, from its first message sent or received. 1 ms to 24 hours.
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  ConnectionOptions connection;
};

// One connection, for one thread at a time. A transaction begins with the first message that is
// sent or received, and `Commit` or `Rollback` makes way for the next.
//
// A time-out or a lost connection rolls it back, and the next call fails as `kConflict`. So do all
// calls until `Commit` or `Rollback`, lest the rest of the work be committed without its beginning.
class TransactedSession {
 public:
  // Tries each address once. From then on the session reconnects by itself.
  static absl::StatusOr<TransactedSession> Connect(SessionOptions options);

  // A session that has been moved from may only be assigned to or destroyed.
  TransactedSession(TransactedSession&& other) noexcept;
  TransactedSession& operator=(TransactedSession&& other) noexcept;
  TransactedSession(const TransactedSession&) = delete;
  TransactedSession& operator=(const TransactedSession&) = delete;
  // Rolls back, and closes.
  ~TransactedSession();

  // An error fails the transaction.
  absl::Status Send(Message message);

  // The deliveries are held until the transaction ends, and its commit acknowledges them. Damaged
  // messages are only leased, unless they are given to `Ack`.
  absl::StatusOr<Pulled> Receive(const std::string& topic, const PullOptions& options = {});

  // For messages that a rollback has kept leased: `Ack` takes them into the present transaction,
  // and `Nack` gives up to 4,096 back at once, to come again after the group's back-off.
  absl::Status Ack(std::span<const Receipt> receipts);
  absl::Status Nack(std::span<const Receipt> receipts, const std::string& reason = "");

  // `kInvalidArgument` if no transaction has begun. After `kOutcomeUnknown` the transaction stays,
  // and this or `Rollback` finds out. Any other error means a rollback.
  absl::StatusOr<Decided> Commit();

  // Discards the sends, and gives the received messages back. OK if no transaction has begun.
  absl::Status Rollback(const RollbackOptions& options = {});

 private:
  struct State;

  explicit TransactedSession(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace escrow
