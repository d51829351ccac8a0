#include "broker/host/monitor/monitor.h"

#include <algorithm>
#include <future>

#include "common/status_macros.h"

namespace escrow::host {
namespace {

constexpr std::chrono::seconds kAnswerTime(10);

prometheus::Histogram::BucketBoundaries LatencyBuckets() {
  return {0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5};
}

absl::Status NotServing() {
  return absl::UnavailableError("the broker is recovering or shutting down");
}

using Answer = std::promise<absl::StatusOr<v1::Reply>>;

// A session of one command, from within the process. It deletes itself.
class InternalCall final : public api::Endpoint {
 public:
  static void Start(EventLoop& loop, api::SessionTable& sessions, v1::Command& command,
                    Answer answer) {
    if (sessions.is_draining()) return answer.set_value(NotServing());
    auto* call = new InternalCall(loop, sessions, std::move(answer));
    call->session_ = sessions.Open(*call, "monitor", /*key=*/nullptr);
    sessions.service().Execute(call->session_, command);
  }

  void Receive(api::Effect&& effect) override {
    v1::Reply& reply = std::get<v1::Reply>(effect.message);
    reply.has_error() ? End(absl::UnavailableError(reply.error().message()))
                      : End(std::move(reply));
  }
  void Sever(const std::string& reason) override { End(absl::UnavailableError(reason)); }

 private:
  InternalCall(EventLoop& loop, api::SessionTable& sessions, Answer answer)
      : loop_(loop), sessions_(sessions), answer_(std::move(answer)) {}

  void End(absl::StatusOr<v1::Reply> result) {
    if (std::exchange(has_ended_, true)) return;
    answer_.set_value(std::move(result));
    loop_.Post([this] {
      sessions_.Close(session_);
      delete this;
    });
  }

  EventLoop& loop_;
  api::SessionTable& sessions_;
  Answer answer_;
  api::SessionId session_{};
  bool has_ended_ = false;
};

v1::Command StatusCommand() {
  v1::Command command;
  command.mutable_get_status();
  return command;
}

}  // namespace

Monitor::Monitor(bool of_node) : of_node_(of_node), syncs_(LatencyBuckets()) {
  const google::protobuf::OneofDescriptor& kinds = *v1::Command::descriptor()->oneof_decl(0);
  for (int i = 0; i < kinds.field_count(); ++i) {
    requests_.emplace(static_cast<v1::Command::RequestCase>(kinds.field(i)->number()),
                      LatencyBuckets());
  }
}

void Monitor::Attach(EventLoop& loop, api::SessionTable& sessions) {
  const std::lock_guard lock(mutex_);
  loop_ = &loop;
  sessions_ = &sessions;
}

void Monitor::Detach() {
  const std::lock_guard lock(mutex_);
  loop_ = nullptr;
}

absl::StatusOr<v1::Reply> Monitor::Ask(v1::Command command) {
  Answer answer;
  auto reply = answer.get_future();
  {
    const std::lock_guard lock(mutex_);
    if (loop_ == nullptr) return NotServing();
    loop_->Post([&loop = *loop_, &sessions = *sessions_, command = std::move(command),
                 answer = std::move(answer)]() mutable {
      InternalCall::Start(loop, sessions, command, std::move(answer));
    });
  }
  if (reply.wait_for(kAnswerTime) == std::future_status::ready) return reply.get();
  return absl::DeadlineExceededError("the broker has not answered for 10 s; look at its disk");
}

absl::StatusOr<v1::GetClusterResponse> Monitor::AskCluster() {
  v1::Command command;
  command.mutable_get_cluster();
  ESCROW_ASSIGN_OR_RETURN(const v1::Reply reply, Ask(std::move(command)));
  return reply.get_cluster();
}

absl::Status Monitor::CheckLive() {
  const absl::Status ready = CheckReady();
  return absl::IsUnavailable(ready) ? absl::OkStatus() : ready;
}

absl::Status Monitor::CheckReady() {
  if (!of_node_) return Ask(StatusCommand()).status();
  ESCROW_ASSIGN_OR_RETURN(const v1::GetClusterResponse cluster, AskCluster());
  return cluster.outage().empty() ? absl::OkStatus() : absl::UnavailableError(cluster.outage());
}

absl::Status Monitor::CheckInSync() {
  if (!of_node_) return CheckReady();
  ESCROW_ASSIGN_OR_RETURN(const v1::GetClusterResponse cluster, AskCluster());
  if (!cluster.outage().empty()) return absl::UnavailableError(cluster.outage());
  // A node that restarts quickly is still on etcd's list, before the leader has seen its log.
  const bool has_caught_up = std::ranges::any_of(cluster.nodes(), [&](const v1::NodeInfo& node) {
    return node.name() == cluster.node() && node.in_sync() && node.connected() &&
           node.position() >= cluster.committed();
  });
  return has_caught_up ? absl::OkStatus()
                       : absl::UnavailableError("node " + cluster.node() + " is not in sync");
}

}  // namespace escrow::host
