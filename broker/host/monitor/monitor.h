// How other threads look at the broker. It outlives every run of the server, recoveries included.
#pragma once

#include <prometheus/histogram.h>

#include <map>
#include <mutex>

#include "absl/status/statusor.h"
#include "broker/api/switchboard.h"
#include "broker/host/event_loop.h"

namespace escrow::host {

class Monitor {
 public:
  Monitor();

  // Between these the broker is ready. They are for the loop's thread.
  void Attach(EventLoop& loop, api::Switchboard& switchboard);
  void Detach();

  // Has the broker execute the command, with every right. Not for the loop's thread.
  absl::StatusOr<v1::Reply> Ask(v1::Command command);
  // A broker that recovers, however long, is alive. One that should answer and does not, is not.
  absl::Status CheckLive();
  absl::Status CheckReady();

  // In seconds. For any thread.
  prometheus::Histogram& syncs() { return syncs_; }
  std::map<v1::Command::RequestCase, prometheus::Histogram>& requests() { return requests_; }

 private:
  prometheus::Histogram syncs_;
  std::map<v1::Command::RequestCase, prometheus::Histogram> requests_;

  std::mutex mutex_;
  EventLoop* loop_ = nullptr;
  api::Switchboard* switchboard_ = nullptr;
};

}  // namespace escrow::host
