#include "broker/runtime/commentary.h"

#include <glog/logging.h>

#include "broker/core/refusal.h"

namespace escrow::runtime {

void Comment(const v1::records::Record& record) {
  if (!record.has_op()) return;
  const v1::records::Op& op = record.op();
  const auto id = [&] { return core::IdOf(op.id()).ToString(); };
  // An outage brings these by the thousand, and the op topic has them all.
  if (op.has_parked() && op.parked().damage().empty()) {
    LOG_EVERY_T(WARNING, 1) << "Transaction " << id()
                            << " is parked; see `escrowctl txn list --state parked`";
  } else if (op.has_parked()) {
    LOG(ERROR) << "Transaction " << id() << " has a damaged message: " << op.parked().damage();
  } else if (op.has_conflict()) {
    LOG_EVERY_T(WARNING, 1) << "Transaction " << id() << " was decided both ways; the attempt by "
                            << core::Quote(op.by()) << " came second and was refused";
  } else if (op.decided().decider() == v1::DECIDER_BROKER) {
    LOG_EVERY_T(WARNING, 1) << "Transaction " << id()
                            << " is rolled back: " << op.decided().reason();
  } else if (op.decided().decider() == v1::DECIDER_OPERATOR) {
    LOG(INFO) << "Transaction " << id()
              << (core::IsCommit(record) ? " is committed" : " is rolled back") << " by operator "
              << core::Quote(op.by());
  }
}

}  // namespace escrow::runtime
