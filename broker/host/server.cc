#include "broker/host/server.h"

#include <glog/logging.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "broker/host/cluster/node_role.h"
#include "broker/host/front_doors.h"
#include "broker/host/loop/threads.h"
#include "broker/host/monitor/latency_recorder.h"
#include "broker/host/net/grpc_event_loop.h"
#include "broker/host/net/grpc_server.h"
#include "broker/host/os/allocator.h"
#include "broker/host/os/clock.h"
#include "broker/host/os/service_manager.h"
#include "broker/host/os/standard_streams.h"
#include "broker/host/os/stop_signal.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// How long a shutdown waits for clients to take their last replies.
constexpr core::Millis kDrainTime = 5s;
// How much longer a node keeps its links, to hand over.
constexpr core::Millis kHandOverTime = 3s;
// Long work, such as a checkpoint, comes in pieces, each of which makes the next one ready.
constexpr core::Millis kMaxTimeBetweenPolls = 2ms;

api::SessionTable::Limits SessionLimitsOf(const Settings& settings) {
  // A node sees only its own clients' part of what the leader counts.
  const std::size_t unsent = core::limits::kUnsentBytes / 4 * (settings.cluster.is_on() ? 1 : 3);
  return {.streams = settings.clients.connections,
          .held_bytes = settings.clients.parsed_memory(),
          .unsent_bytes = unsent};
}

class Server {
 public:
  Server(Listener& listener, const Settings& settings, Access& access, Monitor& monitor)
      : listener_(listener), settings_(settings), access_(access), monitor_(monitor) {}

  absl::Status Start(storage::KeyValueStore& index_store) {
    // Timing every request has a cost, which only those who look should pay.
    const bool timed = settings_.metrics_listen.has_value();
    storage::FileSystem& files = storage::PosixFileSystem();
    const runtime::Environment environment =
        timed ? runtime::Environment{files, index_store, latencies_, latencies_}
              : runtime::Environment{files, index_store, threads_, sessions_};
    ESCROW_ASSIGN_OR_RETURN(role_,
                            settings_.cluster.is_on()
                                ? OpenNode(environment, settings_, access_, listener_.address())
                                : RecoverSingleBroker(environment, settings_.runtime));
    engine_ = &role_->engine();
    latencies_.Connect(*engine_);
    timed ? sessions_.Connect(latencies_) : sessions_.Connect(*engine_);

    for (const auto& door : doors_) door->Register(builder_);
    role_->Register(builder_);
    ESCROW_RETURN_IF_ERROR(grpc_.Start(settings_.clients, access_));
    for (const auto& door : doors_) door->Serve(*queue_);
    role_->Serve(*queue_);
    FollowAccessKeys();
    sessions_.SetCertificateSource([this] { return access_.certificates(); });
    listener_.StartAccepting(settings_.clients, [this](const api::Connection& connection) {
      return std::ranges::any_of(doors_, [&](auto& door) { return door->Accept(connection); }) ||
             grpc_.Accept(connection);
    });
    return absl::OkStatus();
  }

  absl::StatusOr<ExitReason> Run(absl::FunctionRef<void()> on_ready) {
    bool stop = false;
    const StopHandler stop_handler([&] { loop_.Post([&] { stop = true; }); });
    monitor_.Attach(loop_, sessions_);
    on_ready();
    RunUntil([&] { return stop || !engine_->failure().ok(); });

    LOG_IF(INFO, stop) << "Stopping";
    if (stop) NotifyServiceManager("STOPPING=1");
    Drain();
    threads_.Stop();
    loop_.Close();

    const absl::Status failure = engine_->failure();
    if (!absl::IsDataLoss(failure)) {
      ESCROW_RETURN_IF_ERROR(failure);
      ESCROW_RETURN_IF_ERROR(engine_->Close());
      return ExitReason::kStopped;
    }
    LOG(ERROR) << failure.message();
    return stop ? ExitReason::kStopped : ExitReason::kIndexDamaged;
  }

 private:
  // Until the drain.
  void FollowAccessKeys() {
    access_.OnNewPolicy([this](api::AuthPolicy policy) {
      loop_.Post([this, policy = std::move(policy)] {
        sessions_.SetPolicy(policy);
        LOG(INFO) << "Reloaded the access keys: " << policy.keys->size() << " are in force";
      });
    });
    sessions_.SetPolicy(access_.policy());
  }

  void Drain() {
    monitor_.Detach();
    role_->BeginDrain(listener_);
    access_.OnNewPolicy(nullptr);
    for (const auto& door : doors_) door->Drain();
    engine_->Drain();
    sessions_.Drain();
    RunUntil([&] { return sessions_.is_idle(); }, Now().steady + kDrainTime);
    RunUntil([&] { return role_->HasHandedOver(); }, Now().steady + kHandOverTime);
    role_->Disconnect(listener_);
    for (const auto& door : doors_) door->Shutdown();
    ShutDownGrpc();
    RunUntil([&] { return sessions_.is_idle() && role_->IsDrained(); });
  }

  void RunUntil(absl::FunctionRef<bool()> done, core::Deadline give_up = core::kNever) {
    for (bool has_more = Work(); !done() && Now().steady < give_up; has_more = Work()) {
      core::Deadline next = std::min(
          {give_up, engine_->NextDeadline(), sessions_.NextDeadline(), role_->NextDeadline()});
      for (const auto& door : doors_) next = std::min(next, door->NextDeadline());
      threads_.SetLoopBusy(loop_.Poll(has_more ? Now().steady : next, [&] {
        const core::Moment now = Now();
        engine_->SetTime(now);
        sessions_.SetTime(now.steady);
      }));
    }
  }

  // Does what can be done without waiting, and tells whether it broke off to let clients be heard.
  // Replies and messages to other nodes leave before the next sync begins.
  bool Work() {
    const core::Deadline break_at = Now().steady + kMaxTimeBetweenPolls;
    bool breaks_off = false;
    do {
      const core::Moment now = Now();
      breaks_off = now.steady >= break_at;
      engine_->SetTime(now);
      for (const auto& door : doors_) door->Tick(now.steady);
      breaks_off |= role_->Step(now.steady);
      sessions_.Tick(now.steady);
      sessions_.Flush();
      for (const auto& door : doors_) door->Flush();
      if (!engine_->log_failure().ok()) {
        LOG(ERROR) << "Stopping, since nobody knows what reached the disk: "
                   << engine_->log_failure().message();
        FlushStandardError();
        std::_Exit(1);
      }
    } while (!breaks_off && RunPending());
    threads_.ScheduleChecks(*engine_);
    if (const bool settled = role_->IsIdle();
        std::exchange(was_settled_, settled) != settled && settled) {
      EmptyThreadCache();
      threads_.Submit({.lane = runtime::Lane::kIndex, .work = ReturnFreeMemory, .then = [] {}});
    }
    return breaks_off;
  }

  // One job, and the calls that wait for room, so that neither can starve the other.
  bool RunPending() {
    const bool ran_job = threads_.RunInlineJob();
    return sessions_.ResumeWaiting() || ran_job;
  }

  void ShutDownGrpc() {
    bool down = false;
    const std::jthread shutdown([&] {
      grpc_.Shutdown();
      loop_.Post([&] { down = true; });
    });
    RunUntil([&] { return down; });
  }

  Listener& listener_;
  const Settings& settings_;
  Access& access_;
  Monitor& monitor_;
  grpc::ServerBuilder builder_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_ = builder_.AddCompletionQueue();
  GrpcEventLoop loop_{*queue_};
  api::SessionTable sessions_{SessionLimitsOf(settings_)};
  std::unique_ptr<Role> role_;
  // The role's.
  runtime::Engine* engine_ = nullptr;
  Threads threads_{loop_};
  LatencyRecorder latencies_{monitor_, sessions_, threads_};
  const FrontDoors doors_ = MakeFrontDoors(settings_, sessions_, loop_, access_, monitor_);
  GrpcServer grpc_{builder_};
  // When work ends, the memory that it left free goes back to the system.
  bool was_settled_ = false;
};

}  // namespace

absl::StatusOr<ExitReason> Serve(Listener& listener, storage::KeyValueStore& index_store,
                                 const Settings& settings, Access& access, Monitor& monitor,
                                 absl::FunctionRef<void()> on_ready) {
  Server server(listener, settings, access, monitor);
  ESCROW_RETURN_IF_ERROR(server.Start(index_store));
  return server.Run(on_ready);
}

}  // namespace escrow::host
