#include "broker/host/monitor/latency_recorder.h"

namespace escrow::host {

void LatencyRecorder::Execute(runtime::SessionId session, v1::Command& command) {
  // The time of a long poll says how quiet its topic is, and nothing of the broker.
  const bool waits = command.pull().wait_ms() > 0 || command.pull_queue().wait_ms() > 0 ||
                     command.join_group().wait_ms() > 0;
  if (command.request_case() != v1::Command::REQUEST_NOT_SET && !waits) {
    running_[session][command.request_id()] = {command.request_case(), Clock::now()};
  }
  service_->Execute(session, command);
}

void LatencyRecorder::CloseSession(runtime::SessionId session) {
  running_.erase(session);
  service_->CloseSession(session);
}

void LatencyRecorder::Deliver(runtime::Effect&& effect) {
  const auto* reply = std::get_if<v1::Reply>(&effect.message);
  if (const auto session = running_.find(effect.session);
      reply != nullptr && session != running_.end()) {
    if (const auto ended = session->second.extract(reply->request_id())) {
      monitor_.requests().at(ended.mapped().kind).Observe(SecondsSince(ended.mapped().since));
    }
  }
  sink_.Deliver(std::move(effect));
}

void LatencyRecorder::Sever(runtime::SessionId session, const std::string& reason) {
  running_.erase(session);
  sink_.Sever(session, reason);
}

void LatencyRecorder::Submit(runtime::Job job) {
  if (job.lane == runtime::Lane::kLog) {
    job.work = [&syncs = monitor_.syncs(), work = std::move(job.work)]() mutable {
      const Clock::time_point since = Clock::now();
      work();
      syncs.Observe(SecondsSince(since));
    };
  }
  executor_.Submit(std::move(job));
}

}  // namespace escrow::host
