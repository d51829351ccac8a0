// Early returns for absl::Status and absl::StatusOr.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define ESCROW_JOIN_TOKENS(a, b) a##b
#define ESCROW_JOIN(a, b) ESCROW_JOIN_TOKENS(a, b)

#define ESCROW_RETURN_IF_ERROR(expression) \
  ESCROW_RETURN_AS(ESCROW_JOIN(status_, __COUNTER__), expression)
#define ESCROW_RETURN_AS(name, expression)                           \
  do {                                                               \
    if (absl::Status name = (expression); !(name).ok()) return name; \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ESCROW_ASSIGN_OR_RETURN(target, expression)                                         \
  auto ESCROW_JOIN(result_, __LINE__) = (expression);                                       \
  if (!ESCROW_JOIN(result_, __LINE__).ok()) return ESCROW_JOIN(result_, __LINE__).status(); \
  target = *std::move(ESCROW_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
