// What the simulated manager and the model both know of XA.
#pragma once

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "escrow/v1/xa.pb.h"
#include "tests/support/xa_codes.h"

namespace escrow::sim::xa {

inline bool IsRolledBack(int code) { return code >= 100 && code <= 107; }
inline bool IsHeuristic(int code) {
  return code == testing::kXaHeurRb || code == testing::kXaHeurCom;
}

inline std::string NameOf(const v1::Xid& xid) {
  return absl::StrCat(xid.format_id(), ":", absl::BytesToHexString(xid.global_id()), ":",
                      absl::BytesToHexString(xid.qualifier()));
}

}  // namespace escrow::sim::xa
