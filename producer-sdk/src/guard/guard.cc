#include "escrow/guard.h"

#include <utility>

#include "common/status_macros.h"
#include "producer-sdk/src/guard/guard_core.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/sql/sql_transaction.h"
#include "sdk-common/src/validate.h"

namespace escrow {
namespace {

absl::Status ValidateGuardOptions(const GuardOptions& options) {
  using std::chrono::milliseconds;
  constexpr std::uint64_t kMaxConnections = 64;
  if (!options.connect) {
    return sdk::Failure(ErrorKind::kInvalidArgument,
                        "`connect` is empty; pass a function that opens a database connection");
  }
  ESCROW_RETURN_IF_ERROR(sdk::KeyTable::ValidateName(options.table));
  ESCROW_RETURN_IF_ERROR(sdk::KeyTable::ValidateHorizon(options.horizon));
  ESCROW_RETURN_IF_ERROR(
      sdk::ValidateCount("max_connections", options.max_connections, 1, kMaxConnections));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateDuration("lock_timeout", options.lock_timeout,
                                               milliseconds(1), std::chrono::minutes(1)));
  ESCROW_RETURN_IF_ERROR(sdk::ValidateDuration("prepare_timeout", options.prepare_timeout,
                                               milliseconds(1), std::chrono::hours(1)));
  return sdk::ValidateDuration("release_wait", options.release_wait, {}, std::chrono::hours(1));
}

absl::Status ValidateWork(const Guard::Work& work) {
  if (work) return sdk::RefuseOnIoThread();
  return sdk::Failure(ErrorKind::kInvalidArgument, "`work` is empty; pass a function");
}

}  // namespace

absl::StatusOr<Guard> Guard::Attach(Producer& producer, const GuardOptions& options) {
  ESCROW_RETURN_IF_ERROR(sdk::RefuseOnIoThread());
  ESCROW_RETURN_IF_ERROR(ValidateGuardOptions(options));
  auto core = std::make_unique<sdk::GuardCore>(producer.core_, options);
  ESCROW_RETURN_IF_ERROR(core->Attach(options.create_table));
  return Guard(std::move(core));
}

Guard::Guard(std::unique_ptr<sdk::GuardCore> core) : core_(std::move(core)) {}
Guard::Guard(Guard&& other) noexcept = default;
Guard& Guard::operator=(Guard&& other) noexcept = default;
Guard::~Guard() = default;

Outcome Guard::Run(const DatabaseRef& db, const Work& work, const RunOptions& options) {
  if (absl::Status valid = ValidateWork(work); !valid.ok()) return sdk::NotDone(std::move(valid));
  return sdk::Retrying(options, [&] { return core_->RunOnce(*db, options.isolation, work); });
}

absl::StatusOr<Joined> Guard::Join(const DatabaseRef& db, const Work& work) {
  ESCROW_RETURN_IF_ERROR(ValidateWork(work));
  return core_->Join(*db, work);
}

Outcome Guard::Settle(const Joined& joined) { return core_->Settle(joined); }

absl::StatusOr<std::uint64_t> Guard::Prune() { return core_->Prune(); }

absl::StatusOr<OutboxBacklog> Guard::Backlog() { return core_->Backlog(); }

}  // namespace escrow
