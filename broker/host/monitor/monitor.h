// How other threads look at the broker. It outlives every run of the server, recoveries included.
#pragma once

#include <prometheus/histogram.h>

#include <map>
#include <mutex>

#include "absl/status/statusor.h"
#include "broker/api/session_table.h"
#include "broker/host/loop/event_loop.h"

namespace escrow::host {

class Monitor {
 public:
  explicit Monitor(bool of_node);

  // Between these the broker is ready. They are for the loop's thread.
  void Attach(EventLoop& loop, api::SessionTable& sessions);
  void Detach();

  // Has the broker execute the command, with every right; a refusal is an error. Not for the loop's
  // thread.
  absl::StatusOr<v1::Reply> Ask(v1::Command command);
  // A node's view of its cluster, which it has without a leader too.
  absl::StatusOr<v1::GetClusterResponse> AskCluster();
  bool is_of_node() const { return of_node_; }
  // A broker that recovers or lacks a leader, however long, is alive. One that should answer and
  // does not, is not.
  absl::Status CheckLive();
  absl::Status CheckReady();
  // It is ready, and has all that was confirmed, so the cluster can spare another node.
  absl::Status CheckInSync();

  // In seconds. For any thread.
  prometheus::Histogram& syncs() { return syncs_; }
  std::map<v1::Command::RequestCase, prometheus::Histogram>& requests() { return requests_; }

 private:
  const bool of_node_;
  prometheus::Histogram syncs_;
  std::map<v1::Command::RequestCase, prometheus::Histogram> requests_;

  std::mutex mutex_;
  EventLoop* loop_ = nullptr;
  api::SessionTable* sessions_ = nullptr;
};

}  // namespace escrow::host
