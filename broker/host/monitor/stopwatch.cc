#include "broker/host/monitor/stopwatch.h"

namespace escrow::host {

void Stopwatch::Execute(runtime::SessionId session, v1::Command& command) {
  // The time of a long poll says how quiet its topic is, and nothing of the broker.
  if (command.request_case() != v1::Command::REQUEST_NOT_SET && command.pull().wait_ms() == 0) {
    running_[session][command.request_id()] = {command.request_case(), Clock::now()};
  }
  service_->Execute(session, command);
}

void Stopwatch::CloseSession(runtime::SessionId session) {
  running_.erase(session);
  service_->CloseSession(session);
}

void Stopwatch::Deliver(runtime::Effect&& effect) {
  const auto* reply = std::get_if<v1::Reply>(&effect.message);
  if (const auto session = running_.find(effect.session);
      reply != nullptr && session != running_.end()) {
    if (const auto ended = session->second.extract(reply->request_id())) {
      monitor_.requests().at(ended.mapped().kind).Observe(SecondsSince(ended.mapped().since));
    }
  }
  outlet_.Deliver(std::move(effect));
}

void Stopwatch::Sever(runtime::SessionId session, const std::string& reason) {
  running_.erase(session);
  outlet_.Sever(session, reason);
}

void Stopwatch::Submit(runtime::Job job) {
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
