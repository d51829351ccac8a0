// SQL text that the adapters share.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "escrow/database.h"

namespace escrow::sdk {

// A comment that begins a statement which an adapter may keep prepared. Its plan must not depend on
// the size of a table.
inline constexpr const char* kRunsOften = "/* escrow: runs often */ ";

// Replaces each `?` outside quotes with `spell` of its index. Fails unless there are `count`.
// A statement without parameters is left as it is.
absl::StatusOr<std::string> FillPlaceholders(const std::string& sql, std::size_t count,
                                             const std::function<std::string(std::size_t)>& spell);

// Such as "ISOLATION LEVEL SERIALIZABLE". Empty for the default.
std::string IsolationClause(Isolation isolation);

}  // namespace escrow::sdk
