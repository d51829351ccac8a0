// What a node's roles share.
#pragma once

#include "broker/cluster/forwarding/router.h"
#include "broker/cluster/identity.h"
#include "broker/cluster/replica.h"
#include "broker/runtime/retention/free_space.h"

namespace escrow::cluster {

// Knows when the log and the index are left alone, so that they can change hands.
class Jobs final : public runtime::Executor {
 public:
  explicit Jobs(runtime::Executor& executor) : executor_(executor) {}

  void Submit(runtime::Job job) override {
    ++running_;
    job.then = [this, then = std::move(job.then)]() mutable {
      --running_;
      then();
    };
    executor_.Submit(std::move(job));
  }

  // `work` gives a value, which `then` takes.
  void Run(runtime::Lane lane, std::size_t bytes, auto work, auto then) {
    auto result = std::make_shared<decltype(work())>();
    Submit({.lane = lane,
            .bytes = bytes,
            .work = [result, work = std::move(work)]() mutable { *result = work(); },
            .then = [result, then = std::move(then)]() mutable { then(std::move(*result)); }});
  }

  // Lets go of it in a job that nothing waits for.
  void Free(std::shared_ptr<const void> large) {
    executor_.Submit({.lane = runtime::Lane::kColdRead,
                      .work = [large = std::move(large)]() mutable { large.reset(); },
                      .then = [] {}});
  }

  bool is_quiet() const { return running_ == 0; }

 private:
  runtime::Executor& executor_;
  std::size_t running_ = 0;
};

struct NodeContext {
  // Gives up the ballast if it is in the way of writing `bytes`. Not beside a runtime, which does
  // its own measuring.
  void MeasureDisk(std::uint64_t bytes = 0) {
    const LogPosition end = replica.end();
    if (space.Measure(end - std::min(end, replica.log()->start()) + bytes, bytes, now.steady)) {
      room_until = end + space.bytes();
    }
  }
  // By the last measurement, how much can be written.
  std::uint64_t room() const {
    return space.without_ballast() - std::min(space.without_ballast(), space.least_bytes());
  }

  peers::Position PositionIn(std::uint64_t log_id) const {
    peers::Position position = replica.PositionIn(log_id);
    position.set_trusted(trusted);
    position.set_intact(identity.is_intact() && position.has_last());
    return position;
  }
  // On a full disk, the next look at etcd saves the mark.
  void Trust() {
    if (std::exchange(trusted, true)) return;
    const absl::Status saved = identity.SetIntact(true);
    if (!absl::IsResourceExhausted(saved)) failure.Update(saved);
  }
  // Must succeed before the log is given up, and before an empty one grows: a part of the log would
  // pass for all of it after a restart.
  absl::Status Distrust() {
    trusted = false;
    absl::Status saved = identity.SetIntact(false);
    if (!absl::IsResourceExhausted(saved)) failure.Update(saved);
    return saved;
  }

  // A full disk is waited out, since the log undoes that write. Any other failure is the end.
  void NoteLogFailure(const absl::Status& status) {
    if (!absl::IsResourceExhausted(status)) log_failure.Update(status);
  }
  void AddHealthTo(v1::GetClusterResponse& status) const {
    for (v1::NodeInfo& node : *status.mutable_nodes()) {
      const auto known = health.find(node.name());
      if (known == health.end() || (!node.connected() && node.name() != options.name)) continue;
      node.set_damaged_segments(known->second.damaged_segments());
      node.set_mended_segments(known->second.mended_segments());
    }
  }

  const Options options;
  storage::FileSystem& files;
  storage::KeyValueStore& index_store;
  Links& links;
  Jobs jobs;
  Identity identity;
  Replica replica;
  Router router;
  runtime::FreeSpace space{files, options.runtime};
  // The disk is full when the log has grown to here.
  LogPosition room_until{};

  core::Moment now;
  // For judging others. It stands still while this node does, which is no fault of theirs.
  core::Deadline awake;

  // Since this process began, the log has been seen to hold all that was committed. It then does
  // for as long as the roster has the node in sync. A restart ends this, since the disk may be an
  // older one.
  bool trusted = false;
  // It has the broker's state in memory, and so could serve at once if it were elected.
  bool is_ready = false;
  // It has failed to replay its log as leader. Until then it does not bid, unless it gets ready.
  core::Deadline unfit_until;
  // By name: its own, and what the nodes that it is linked with have said of theirs.
  std::map<std::string, peers::Health> health;
  // Of the last report that this node made or heard.
  std::string last_outage;
  // See runtime::Engine.
  absl::Status log_failure;
  absl::Status failure;
};

}  // namespace escrow::cluster
