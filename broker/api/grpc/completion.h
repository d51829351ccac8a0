// The tags of the broker's completion queue.
#pragma once

#include "absl/functional/any_invocable.h"

namespace escrow::api {

// Every tag is the address of one of these. The loop calls it with the operation's result.
using Completion = absl::AnyInvocable<void(bool ok)>;

}  // namespace escrow::api
