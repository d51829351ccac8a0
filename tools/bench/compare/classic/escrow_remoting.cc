// Escrow as a contender over the Remoting protocol, under the lean load or the Java one.
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/broker/local_broker.h"
#include "tools/bench/compare/classic/contenders.h"
#include "tools/bench/compare/contenders/contenders.h"

namespace escrow::bench {
namespace {

class EscrowRemoting final : public Contender {
 public:
  EscrowRemoting(const CompareOptions& options, JavaLoad& load)
      : options_(options), java_(load), lean_(NewEscrow(options, "remoting")) {}

  Label label() const override {
    return {"remoting", "Escrow, synced",
            "has its default settings, so it syncs a half before the reply and a commit before the "
            "delivery. It is a new broker for each turn of `escrow-bench`, and one broker for all "
            "turns of the Java load."};
  }

  bool Takes(const Workload& /*workload*/) const override { return true; }

  absl::StatusOr<std::string> Start() override {
    if (HasJavaRows(options_)) {
      broker_.emplace(options_.directory, options_.broker_flags);
      ESCROW_RETURN_IF_ERROR(WithLog(java_.WarmUp(broker_->address(), nullptr)));
    }
    return "Escrow " ESCROW_VERSION;
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& variant,
                                 std::chrono::milliseconds duration) override {
    if (!workload.java) return lean_->Measure(workload, variant, duration);
    absl::StatusOr<Report> report = java_.Measure(broker_->address(), nullptr, workload, duration);
    ESCROW_RETURN_IF_ERROR(WithLog(report.status()));
    return report;
  }

 private:
  absl::Status WithLog(const absl::Status& status) const {
    if (status.ok()) return status;
    return absl::InternalError(absl::StrCat(status.message(), broker_->LogTail()));
  }

  const CompareOptions& options_;
  JavaLoad& java_;
  const std::unique_ptr<Contender> lean_;
  std::optional<LocalBroker> broker_;
};

}  // namespace

std::unique_ptr<Contender> NewEscrowRemoting(const CompareOptions& options, JavaLoad& load) {
  return std::make_unique<EscrowRemoting>(options, load);
}

}  // namespace escrow::bench
