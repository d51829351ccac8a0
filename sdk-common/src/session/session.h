// A client's link to its broker: one stream, kept open by the I/O thread.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/connection_options.h"
#include "sdk-common/src/session/request.h"
#include "sdk-common/src/session/request_table.h"
#include "sdk-common/src/session/transport.h"

namespace escrow::sdk {

// Thread-safe. Hooks and reply callbacks run on the I/O thread with no lock held, so callers may
// hold their own locks across `Submit` and `Cancel`.
class Session {
 public:
  // Each is optional.
  struct Hooks {
    // The first command of each stream. Nothing else is sent before it has succeeded.
    std::function<Request()> handshake;
    std::function<void(const v1::Reply&)> on_handshake;
    std::function<void(v1::Check&)> on_check;
  };

  // The addresses and options have passed `ValidateConnection`.
  Session(std::vector<std::string> addresses, ConnectionOptions options, Hooks hooks = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Starts dialling, and waits until an address has answered or all have failed.
  absl::Status Connect();
  // The same, but it is no error that no broker answers, since the dialling goes on.
  absl::Status Start();

  // If this succeeds, the request's callback runs exactly once.
  absl::StatusOr<RequestId> Submit(Request request);

  // Ends a waiting pull early. Its callback still runs.
  void Cancel(RequestId id);

  // Times a request out at once, so that `Close` does not wait for it.
  void Drop(RequestId id);

  // Sends the handshake anew. The stream goes on, and with it the client's open transactions.
  void RepeatHandshake();

  // Ends waiting pulls, lets other requests finish until `deadline`, and waits for the last
  // callback. Fails if any had to be abandoned. Not for the I/O thread.
  absl::Status Close(Clock::time_point deadline);

  // Whether this is the I/O thread of any session, where nothing may block.
  static bool OnIoThread();

  std::chrono::milliseconds request_timeout() const { return options_.request_timeout; }
  std::uint64_t streams_lost() const { return streams_lost_; }
  bool is_established() const { return established_; }

 private:
  void WakeIfNeeded(std::unique_lock<std::mutex> lock);

  std::optional<Clock::time_point> TakeTurn(Transport::Event event);
  // Does what is due. Returns when to come back, or nothing once the session is over.
  std::optional<Clock::time_point> Step();
  void Handle(Transport::Event event);
  void Redial(Clock::time_point now);
  void SendHandshake();
  void ReceiveFrame();
  void TakeHandshakeReply(const v1::Reply& reply);
  void TakeStreamEnd();
  void GiveUpWaiting(const absl::Status& denial);
  void ReportConnect(const absl::Status& status);
  std::size_t UnansweredCount();
  void WriteGathered();
  void RunCallbacks();

  const std::vector<std::string> addresses_;
  const ConnectionOptions options_;
  const Hooks hooks_;
  const std::unique_ptr<Transport> transport_;
  std::atomic<std::uint64_t> streams_lost_ = 0;
  std::atomic<bool> established_ = false;

  std::mutex mutex_;
  RequestTable requests_;
  // The I/O thread need be woken only for what it would otherwise sleep through: a request that
  // could be written at once, or a tick before `asleep_until_`.
  bool asleep_ = false;
  bool could_write_ = false;
  Clock::time_point asleep_until_;
  bool wake_pending_ = false;
  Clock::time_point close_by_ = kNever;
  bool closed_ = false;
  bool repeat_handshake_ = false;

  // The I/O thread's own.
  std::size_t address_index_ = 0;
  bool second_dial_ = false;
  std::size_t failed_dials_ = 0;
  bool handshake_unanswered_ = false;
  // When to dial or, with a stream whose handshake is unanswered, when to give up on it.
  Clock::time_point redial_at_;
  // Why there is no working stream. Empty while there is one.
  std::string trouble_;
  // Its parts: the last word of each address, so that a dead node hides no other's reason.
  std::deque<std::string> causes_;
  // Why a broker has refused the credentials, in this round of the addresses.
  absl::Status denial_;
  std::optional<std::promise<absl::Status>> first_connect_;
  std::vector<Finished> finished_;
  // Only the stream is left to end.
  bool over_ = false;
  std::size_t abandoned_ = 0;

  // Taken before `mutex_`.
  std::mutex join_mutex_;
  bool joinable_ = false;
};

}  // namespace escrow::sdk
