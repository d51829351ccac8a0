#include "escrow/tcc_participant.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "escrow/tcc.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/sql/inbox_table.h"
#include "sdk-common/src/sql/key_table.h"
#include "sdk-common/src/sql/sql_transaction.h"

// Every step inserts the try's key first, so the database's unique index judges a try that races
// its cancel.

namespace escrow {
namespace {

constexpr const char* kTccTry = "try";

std::string PropertyOf(const Delivery& delivery, const std::string& name) {
  const auto property = delivery.properties().find(name);
  return property == delivery.properties().end() ? "" : property->second;
}

// Runs `step` in a transaction. It sets its argument if it finds that it has been done before.
Outcome RunStep(Database& db, const RunOptions& options,
                const std::function<absl::Status(bool&)>& step) {
  bool repeated = false;
  const auto work = [&] { return step(repeated = false); };
  Outcome outcome =
      sdk::Retrying(options, [&] { return sdk::TransactOnce(db, options.isolation, work); });
  outcome.repeated = repeated && outcome.committed();
  return outcome;
}

}  // namespace

Outcome TccParticipant::Try(const DatabaseRef& db, const std::string& branch,
                            const Inbox::Work& reserve, const RunOptions& options) const {
  if (absl::Status valid = Validate(branch); !valid.ok()) return sdk::NotDone(valid);
  const sdk::KeyTable table(inbox_.options_.table, inbox_.options_.check_durability);
  const std::string key = KeyOf(kTccTry, branch);
  return RunStep(*db, options, [&](bool& repeated) -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(const bool first, table.Insert(*db, key));
    if (first) {
      ESCROW_RETURN_IF_ERROR(reserve());
      return sdk::VerifyKey(*db, table, key).status();
    }
    ESCROW_ASSIGN_OR_RETURN(const auto missing, table.Missing(*db, {KeyOf(kTccCancel, branch)}));
    repeated = !missing.empty();
    if (repeated) return absl::OkStatus();
    return sdk::Failure(
        ErrorKind::kTooLate,
        absl::StrCat("branch ", branch, " has been cancelled; nothing is reserved"));
  });
}

Outcome TccParticipant::Finish(const DatabaseRef& db, const Delivery& delivery,
                               const Endings& endings, const RunOptions& options) const {
  const std::string step = PropertyOf(delivery, kTccStepProperty);
  const bool cancels = step == kTccCancel;
  const std::string branch =
      cancels || step == kTccConfirm ? PropertyOf(delivery, kTccBranchProperty) : "";
  if (absl::Status valid = Validate(branch); !valid.ok()) return sdk::NotDone(valid);
  const sdk::KeyTable table(inbox_.options_.table, inbox_.options_.check_durability);
  const std::string key = KeyOf(cancels ? kTccCancel : kTccConfirm, branch);
  const Inbox::Work& ending = cancels ? endings.cancel : endings.confirm;
  Outcome outcome = RunStep(*db, options, [&](bool& repeated) -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(const bool untried, table.Insert(*db, KeyOf(kTccTry, branch)));
    ESCROW_ASSIGN_OR_RETURN(const bool first, table.Insert(*db, key));
    repeated = !first;
    if (repeated) return absl::OkStatus();
    if (untried && !cancels) {
      return sdk::Failure(ErrorKind::kTransactionNotFound,
                          absl::StrCat("branch ", branch,
                                       " is confirmed, but was not tried in this database; "
                                       "use the same database and inbox as for `Try`"));
    }
    if (!untried && ending) ESCROW_RETURN_IF_ERROR(ending());
    return sdk::VerifyKey(*db, table, key).status();
  });
  if (outcome.committed() && inbox_.options_.auto_prune) {
    sdk::InboxTable(table, inbox_.options_.horizon)
        .PruneInTurn(*db, key, sdk::UnixMillis(delivery.released_at()))
        .IgnoreError();
  }
  return outcome;
}

absl::Status TccParticipant::Validate(const std::string& branch) const {
  constexpr std::size_t kMaxBranchBytes = 128;
  if (branch.empty() || branch.size() > kMaxBranchBytes ||
      !std::ranges::all_of(branch, absl::ascii_isgraph)) {
    return sdk::Failure(ErrorKind::kInvalidArgument,
                        "the branch id is missing or malformed; pass on what `Tcc::Try` made");
  }
  return inbox_.Validate();
}

std::string TccParticipant::KeyOf(const char* step, const std::string& branch) const {
  // The step stands where a message's key has its topic, and no topic has a '#'.
  return absl::StrCat(inbox_.options_.group, " #", step, " ", branch);
}

}  // namespace escrow
