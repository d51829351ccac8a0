// Sending and receiving in the branches of somebody else's two-phase commit.
//
//   auto session =
//       escrow::XaSession::Connect({.brokers = {"localhost:8081"}, .group = "billing"}).value();
//   escrow::XaResult result = session.Start(xid);
//   const bool sent = result.ok() && session.Send({.topic = "invoices", .body = invoice}).ok();
//   result = session.End(xid, sent ? escrow::XaFlags::kSuccess : escrow::XaFlags::kFail);
//   result = session.Prepare(xid);  // The manager logs its decision, and then:
//   result = session.Commit(xid);
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/consumer.h"
#include "escrow/xid.h"

namespace escrow {

struct XaSessionOptions {
  // HOST:PORT addresses, tried in turn.
  std::vector<std::string> brokers;
  // Both the consumer group and the producer group.
  std::string group;
  // A branch is rolled back unless it is prepared this long after its start. 1 ms to 24 hours.
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  ConnectionOptions connection;
};

// One connection, and one of XA's "threads of control": it works in one branch at a time.
// Thread-safe. Calls take turns, except that a `Receive` holds up none while it waits.
class XaSession {
 public:
  // Tries each address once. From then on the session reconnects by itself.
  static absl::StatusOr<XaSession> Connect(XaSessionOptions options);

  // A session that has been moved from may only be assigned to or destroyed.
  XaSession(XaSession&& other) noexcept;
  XaSession& operator=(XaSession&& other) noexcept;
  XaSession(const XaSession&) = delete;
  XaSession& operator=(const XaSession&) = delete;
  // Closes. As with a lost connection, the branches that it has not ended are rolled back.
  ~XaSession();

  // Begins a branch, joins one or resumes one, and makes it the active branch.
  XaResult Start(const Xid& xid, XaFlags flags = XaFlags::kNone);
  // Ends or suspends this session's work in the branch, and with it a waiting `Receive`.
  XaResult End(const Xid& xid, XaFlags flags = XaFlags::kSuccess);

  // These serve any branch, whichever session or group began it.
  XaResult Prepare(const Xid& xid);
  XaResult Commit(const Xid& xid, XaFlags flags = XaFlags::kNone);
  XaResult Rollback(const Xid& xid);
  XaResult Forget(const Xid& xid);
  // All of the broker's prepared and heuristic branches. Any error stands for XAER_RMFAIL.
  absl::StatusOr<std::vector<Xid>> Recover();

  // For the branches that begin from now on.
  absl::Status SetTimeout(std::chrono::milliseconds timeout);
  std::optional<Xid> active_branch() const;

  // The rest add to the active branch, and are `kInvalidArgument` without one. `kConflict` says
  // that the branch is lost: it has been rolled back, or will be by `End` since an addition was not
  // confirmed. After any other error nothing has been added, and the branch can go on.

  absl::Status Send(Message message);
  // 1 to 1,024 messages of at most 8 MiB together, in one round trip.
  absl::Status SendBatch(std::vector<Message> messages);

  // The deliveries are held until the branch is decided, and its commit acknowledges them. Damaged
  // messages are only leased, unless they are given to `Ack`.
  absl::StatusOr<Pulled> Receive(const std::string& topic, const PullOptions& options = {});
  // Takes up to 4,096 deliveries into the branch, such as those of a `Consumer`: all or none.
  absl::Status Ack(std::span<const Receipt> receipts);

 private:
  class State;

  explicit XaSession(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace escrow
