// What a Producer and its Prepared handles share: identity, send buffer, check threads and session.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/producer.h"
#include "producer-sdk/src/check_pool.h"
#include "producer-sdk/src/check_router.h"
#include "producer-sdk/src/send_buffer.h"
#include "sdk-common/src/session/session.h"

namespace escrow::sdk {

inline constexpr std::chrono::hours kMaxCheckAfter(24);

enum class WhenFull : std::uint8_t { kFail, kWait };

// Thread-safe. Its Producer keeps it alive until `Close` has ended all callbacks.
class ProducerCore : public std::enable_shared_from_this<ProducerCore> {
 public:
  // The options have been validated.
  explicit ProducerCore(ProducerOptions options);

  Session& session() { return session_; }
  const std::string& group() const { return registration_.group(); }

  // On the thread on which the application sends.
  void AddTraceContext(std::span<Message> messages) const;

  // These move from the messages.
  absl::Status Send(std::span<Message> messages, WhenFull when_full, Completion<Sent> done);
  absl::Status Prepare(std::span<Message> messages, const PrepareOptions& options,
                       WhenFull when_full, Completion<Prepared> done);

  absl::Status Decide(const std::string& id, bool commit, Completion<Decided> done);
  absl::Status Recall(const std::string& message_id, absl::AnyInvocable<void(absl::Status)> done);

  // For guards. Each id that is taken must be prepared or rolled back.
  absl::Status AddGuard(const std::string& database_id, CheckCallback answer);
  void RemoveGuard(const std::string& database_id);
  std::string NextId();
  // The check-back makes up for one that is lost, so `Close` waits for it only on a live stream.
  void DecideUnawaited(const std::string& id, bool commit);
  // Its messages have been validated, and count for `bytes`. It waits for room in the send
  // buffer, which is part of the time-out.
  std::future<absl::Status> PrepareGuarded(const v1::PrepareRequest& request, std::size_t bytes,
                                           std::chrono::milliseconds timeout);
  // Gives the end of the broker's op topic. Sets `id` for `Session::Drop`.
  std::future<absl::StatusOr<std::uint64_t>> Ping(RequestId& id);
  absl::Status FindUndecided(const std::vector<std::string>& ids,
                             Completion<std::vector<std::string>> done);

  absl::Status Close(std::chrono::milliseconds timeout);

 private:
  // Room in the send buffer, and the id of the request that takes it.
  struct Admission {
    std::string id;
    std::size_t bytes = 0;
    Clock::time_point started_at;
  };

  absl::StatusOr<Admission> Admit(std::span<Message> messages, WhenFull when_full);
  absl::Status SubmitAdmitted(Request request, std::size_t bytes, Clock::time_point started_at);

  Session::Hooks SessionHooks();
  Request Registration();
  void TakeProducerId(const std::string& producer_id);
  void TakeCheck(v1::Check& wire);
  void Answer(const std::string& id, const Verdict& verdict, bool running = false);

  // Everything but the producer id.
  const v1::RegisterRequest registration_;

  const std::function<TraceContext()> trace_context_;
  // Stands in for the producer id until there is one. The broker takes it only from an outbox.
  const std::string made_up_id_;

  std::mutex identity_mutex_;
  std::string producer_id_;
  std::uint64_t last_sequence_ = 0;

  std::mutex close_mutex_;
  SendBuffer buffer_;
  CheckRouter router_;
  CheckPool checks_;
  // Last, so that its thread ends before anything that it calls is destroyed.
  Session session_;
};

}  // namespace escrow::sdk
