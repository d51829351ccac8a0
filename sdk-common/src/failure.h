// Making the errors that escrow/errors.h reads.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "escrow/errors.h"

namespace escrow::v1 {
class Error;
}  // namespace escrow::v1

namespace escrow::sdk {

absl::Status Failure(ErrorKind kind, absl::string_view text);

// The broker's refusal.
absl::Status Failure(const v1::Error& refusal);

absl::Status OutcomeUnknown(absl::string_view cause);

// Lets `IdOf` find the id.
absl::Status WithId(absl::Status failure, absl::string_view id);

// The text of the exception being handled. Call it only in a catch block.
std::string CurrentExceptionText();

}  // namespace escrow::sdk
