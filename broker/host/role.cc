#include "broker/host/role.h"

#include <glog/logging.h>

#include "broker/host/os/clock.h"
#include "common/status_macros.h"
#include "common/units.h"

namespace escrow::host {
namespace {

class SingleBroker final : public Role {
 public:
  explicit SingleBroker(std::unique_ptr<runtime::Runtime> runtime) : runtime_(std::move(runtime)) {}

  runtime::Engine& engine() override { return *runtime_; }

  void Register(grpc::ServerBuilder& /*builder*/) override {}
  void Serve(grpc::ServerCompletionQueue& /*queue*/) override {}

  bool Step(core::Deadline /*now*/) override {
    runtime_->Step();
    return false;
  }
  bool IsIdle() const override { return runtime_->IsSettled(); }

  void BeginDrain(Listener& listener) override { listener.StopAccepting(); }
  bool HasHandedOver() const override { return true; }
  void Disconnect(Listener& /*listener*/) override {}
  bool IsDrained() const override { return runtime_->IsSettled() || !runtime_->failure().ok(); }

 private:
  const std::unique_ptr<runtime::Runtime> runtime_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Role>> RecoverSingleBroker(const runtime::Environment& environment,
                                                          const runtime::Options& options) {
  const core::Moment began = Now();
  ESCROW_ASSIGN_OR_RETURN(auto recovered, runtime::Runtime::Recover(environment, options, began));
  LOG(INFO) << "Recovered in " << FormatDuration(Now().steady - began.steady) << ", with "
            << recovered->state().transactions.by_serial().size() << " undecided transactions";
  return std::make_unique<SingleBroker>(std::move(recovered));
}

}  // namespace escrow::host
