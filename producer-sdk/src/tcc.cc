#include "escrow/tcc.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "producer-sdk/src/stager.h"
#include "sdk-common/src/sql/sql_transaction.h"

namespace escrow {

absl::Status Tcc::Try(Message message, const Attempt& attempt) {
  const std::string branch = absl::StrCat(id(), "/", ++branches_);
  message.properties[kTccBranchProperty] = branch;
  message.on_rollback = false;
  message.properties[kTccStepProperty] = kTccConfirm;
  ESCROW_RETURN_IF_ERROR(transaction_.Send(message));
  message.on_rollback = true;
  message.properties[kTccStepProperty] = kTccCancel;
  ESCROW_RETURN_IF_ERROR(transaction_.Send(std::move(message)));
  absl::Status tried = sdk::CallWork([&] { return attempt(branch); });
  return tried.ok() ? tried : transaction_.stager_->Fail(std::move(tried));
}

}  // namespace escrow
