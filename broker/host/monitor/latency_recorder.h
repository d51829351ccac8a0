// Times requests and syncs, by standing between the runtime and its environment.
#pragma once

#include <chrono>

#include "absl/container/flat_hash_map.h"
#include "broker/host/monitor/monitor.h"
#include "broker/runtime/ports.h"

namespace escrow::host {

// For the loop's thread only.
class LatencyRecorder final : public runtime::Service,
                              public runtime::EffectSink,
                              public runtime::Executor {
 public:
  LatencyRecorder(Monitor& monitor, runtime::EffectSink& sink, runtime::Executor& executor)
      : monitor_(monitor), sink_(sink), executor_(executor) {}

  void Connect(runtime::Service& service) { service_ = &service; }

  void OpenSession(runtime::SessionId session, std::string address,
                   core::Principal principal) override {
    service_->OpenSession(session, std::move(address), std::move(principal));
  }
  void ChangePrincipal(runtime::SessionId session, core::Principal principal) override {
    service_->ChangePrincipal(session, std::move(principal));
  }
  bool HasRoom(runtime::SessionId session) override { return service_->HasRoom(session); }
  void Execute(runtime::SessionId session, v1::Command& command) override;
  void Sent(runtime::SessionId session, std::size_t charged_bytes) override {
    service_->Sent(session, charged_bytes);
  }
  void EndInput(runtime::SessionId session) override { service_->EndInput(session); }
  void CloseSession(runtime::SessionId session) override;
  void DropSession(runtime::SessionId session) override { service_->DropSession(session); }

  void Deliver(runtime::Effect&& effect) override;
  void Sever(runtime::SessionId session, const std::string& reason) override;
  void Submit(runtime::Job job) override;

 private:
  using Clock = std::chrono::steady_clock;
  struct Running {
    v1::Command::RequestCase kind{};
    Clock::time_point since;
  };

  static double SecondsSince(Clock::time_point since) {
    return std::chrono::duration<double>(Clock::now() - since).count();
  }

  Monitor& monitor_;
  runtime::EffectSink& sink_;
  runtime::Executor& executor_;
  runtime::Service* service_ = nullptr;
  // By session and request id.
  absl::flat_hash_map<runtime::SessionId, absl::flat_hash_map<std::uint64_t, Running>> running_;
};

}  // namespace escrow::host
