// The I/O thread that all gRPC clients of a process share.
//
// gRPC lets one thread of a process poll its sockets at a time, so with a thread for each client,
// most replies would pay for a hand-off. Clients still cannot hold each other up: when a turn
// outlasts `kLongestTurn`, a standby thread takes the loop over, and the old one keeps that turn.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"

namespace escrow::sdk {

// Thread-safe. It has at most one thread for each client that is in a long turn, and two more.
class IoLoop {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // The standby looks this often, so it takes over after once to twice as long.
  static constexpr std::chrono::milliseconds kLongestTurn{5};

  // Why a client has a turn. From `kStarted` on, an operation on its stream has completed.
  enum class Cause : std::uint8_t { kTime, kWoken, kStarted, kRead, kWritten, kFinished };

  // Its turns never overlap, and each sees what the one before did.
  class Client {
   public:
    // Gives when it wants its next turn at the latest, or nothing once it is done and has no
    // operation under way.
    using Turn = std::function<std::optional<Time>(Cause cause, bool ok)>;

    explicit Client(Turn turn) : turn_(std::move(turn)) {}

   private:
    friend class IoLoop;

    const Turn turn_;
    std::deque<std::pair<Cause, bool>> inbox_;
    Time due_ = Time::max();
    // It is in `ready_`, or in a turn.
    bool scheduled_ = false;
    bool done_ = false;
  };

  // What an operation on `queue` points to.
  struct Tag {
    Client* client;
    Cause cause;
  };

  // It lasts as long as anyone holds it, which every caller of its methods does.
  static std::shared_ptr<IoLoop> Shared();

  IoLoop();
  IoLoop(const IoLoop&) = delete;
  IoLoop& operator=(const IoLoop&) = delete;
  // Every client has been joined.
  ~IoLoop();

  grpc::CompletionQueue& queue() { return queue_; }

  // Gives it a first turn, for `kTime`.
  void Add(Client& client);
  // Gives it a turn for `kWoken`, unless it is done.
  void Wake(Client& client);
  // Runs `work` on this thread as if it were a turn. If the client has one already, wakes it
  // instead.
  void RunHereOrWake(Client& client, absl::FunctionRef<void()> work);
  // Waits until it is done.
  void Join(const Client& client);

 private:
  using Lock = std::unique_lock<std::mutex>;

  void Lead(Lock& lock);
  // Returns once this thread has to lead, or the loop stops.
  void StandBy(Lock& lock);
  void RecruitStandby();
  void Poll(Lock& lock);
  void PostDue(Time now);
  void Post(Client& client, Cause cause, bool ok);
  void GiveTurn(Lock& lock);
  // Ends the leader's wait, and unlocks.
  void Interrupt(Lock& lock);

  grpc::CompletionQueue queue_;
  grpc::Alarm alarm_;

  std::mutex mutex_;
  absl::flat_hash_set<Client*> clients_;
  std::deque<Client*> ready_;
  // No client is due before this.
  Time next_due_ = Time::max();
  std::condition_variable client_done_;

  // Whenever the mutex is free, the leader is polling or in a turn.
  std::thread::id leader_;
  bool polling_ = false;
  bool alarm_is_set_ = false;
  std::uint64_t turns_begun_ = 0;

  bool has_standby_ = false;
  // The standby does not look while the leader has nothing to do.
  bool standby_dozes_ = false;
  std::condition_variable standby_wanted_;
  // Threads that wait to be the standby.
  std::size_t spares_ = 0;
  std::condition_variable spare_wanted_;

  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace escrow::sdk
