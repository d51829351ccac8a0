#include "broker/host/server.h"

#include <glog/logging.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <thread>

#include "broker/api/native/native_api.h"
#include "broker/host/clock.h"
#include "broker/host/event_loop.h"
#include "broker/host/health.h"
#include "broker/host/stop_signal.h"
#include "broker/host/threads.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

constexpr int kMaxRequestBytes = 16 * kMiB;
constexpr int kMaxCallsPerConnection = 4096;
// For health and reflection, which are served on gRPC's own threads.
constexpr int kMaxGrpcThreads = 64;
// How long a shutdown waits for clients to take their last replies.
constexpr core::Millis kDrainTime = 5s;

void Configure(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxGrpcThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Pings go both ways, so that each side notices when the other's machine is gone.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

class Server {
 public:
  explicit Server(Listener& listener) : listener_(listener) {}

  absl::Status Start(storage::KeyValueStore& index_store, const runtime::Options& options) {
    ESCROW_ASSIGN_OR_RETURN(
        runtime_,
        runtime::Runtime::Recover(
            {storage::PosixFileSystem(), index_store, *threads_, switchboard_}, options, Now()));
    switchboard_.Connect(*runtime_);

    Configure(builder_);
    native_api_.Register(builder_);
    builder_.RegisterService(&health_);
    acceptor_ = builder_.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        grpc::InsecureServerCredentials());
    grpc_ = builder_.BuildAndStart();
    if (grpc_ == nullptr) return absl::InternalError("gRPC did not start");
    native_api_.Serve(*queue_, switchboard_);
    listener_.StartAccepting([this](int listening_socket, int socket) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
      connection.listener_fd = listening_socket;
      connection.fd = socket;
      acceptor_->HandleNewConnection(&connection);
    });
    return absl::OkStatus();
  }

  absl::StatusOr<Ending> Run(absl::FunctionRef<void()> on_ready) {
    bool stop = false;
    const StopHandler stop_handler([&] { loop_.Post([&] { stop = true; }); });
    on_ready();
    const auto index_failed = [&] { return !runtime_->index_failure().ok(); };
    RunUntil([&] { return stop || index_failed(); });

    LOG_IF(INFO, stop) << "Stopping";
    listener_.StopAccepting();
    health_.StopServing();
    runtime_->Drain();
    switchboard_.Drain();
    RunUntil([&] { return switchboard_.is_idle(); }, Now().steady + kDrainTime);
    ShutDownGrpc();
    RunUntil([&] { return switchboard_.is_idle() && (runtime_->IsSettled() || index_failed()); });
    threads_.reset();
    loop_.Close();

    const absl::Status failure = runtime_->index_failure();
    if (!absl::IsDataLoss(failure)) {
      ESCROW_RETURN_IF_ERROR(failure);
      ESCROW_RETURN_IF_ERROR(runtime_->Close());
      return Ending::kStopped;
    }
    LOG(ERROR) << failure.message();
    return stop ? Ending::kStopped : Ending::kIndexDamaged;
  }

 private:
  void RunUntil(absl::FunctionRef<bool()> done, core::Deadline give_up = core::kNever) {
    for (Work(); !done() && Now().steady < give_up; Work()) {
      loop_.Turn(std::min({give_up, runtime_->NextDeadline(), switchboard_.NextDeadline()}),
                 [&] { runtime_->SetTime(Now()); });
    }
  }

  // Does all that can be done without waiting. Replies leave before the next sync begins.
  void Work() {
    do {
      const core::Moment now = Now();
      runtime_->SetTime(now);
      runtime_->Step();
      switchboard_.Tick(now.steady);
      switchboard_.Flush();
      if (!runtime_->log_failure().ok()) {
        LOG(ERROR) << "Stopping, since nobody knows what reached the disk: "
                   << runtime_->log_failure().message();
        std::_Exit(1);
      }
    } while (threads_->RunOwnJob() || switchboard_.ResumeWaiting());
    threads_->ScheduleChecks(*runtime_);
    if (const bool settled = runtime_->IsSettled();
        std::exchange(was_settled_, settled) != settled && settled) {
      threads_->Submit(
          {.lane = runtime::Lane::kIndex, .work = [] { ::malloc_trim(0); }, .then = [] {}});
    }
  }

  // Shutdown() waits for the calls to end, which they do only while the loop runs.
  void ShutDownGrpc() {
    bool down = false;
    const std::jthread shutdown([&] {
      grpc_->Shutdown(std::chrono::system_clock::now() + 100ms);
      loop_.Post([&] { down = true; });
    });
    RunUntil([&] { return down; });
  }

  Listener& listener_;
  grpc::ServerBuilder builder_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_ = builder_.AddCompletionQueue();
  EventLoop loop_{*queue_};
  api::Switchboard switchboard_;
  std::unique_ptr<runtime::Runtime> runtime_;
  std::optional<Threads> threads_{loop_};
  api::NativeApi native_api_;
  Health health_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> grpc_;
  // When work ends, the memory that it left free goes back to the system.
  bool was_settled_ = false;
};

}  // namespace

absl::StatusOr<Ending> Serve(Listener& listener, storage::KeyValueStore& index_store,
                             const runtime::Options& options, absl::FunctionRef<void()> on_ready) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  Server server(listener);
  ESCROW_RETURN_IF_ERROR(server.Start(index_store, options));
  return server.Run(on_ready);
}

}  // namespace escrow::host
