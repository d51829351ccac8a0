// What a session's access key lets it do with a name.
#pragma once

#include <memory>
#include <span>

#include "absl/strings/string_view.h"
#include "escrow/v1/access.pb.h"

namespace escrow::core {

// Null on a broker without access keys, where everybody may do everything.
using Principal = std::shared_ptr<const v1::Principal>;
using Right = v1::Grant::Right;

class Rights {
 public:
  using Names = std::span<const absl::string_view>;

  explicit Rights(const Principal& principal) : principal_(principal.get()) {}

  bool Owns(absl::string_view producer_group) const;

  // One grant has to cover all the names. A dead-letter topic also takes the right to its group,
  // and a retry topic only that. Temporary names are in every grant to produce or consume, since
  // it is their owners that guard them.
  bool Cover(Right right, Names topics, Names groups) const;
  // An empty name stands for none.
  bool Cover(Right right, absl::string_view topic, absl::string_view group) const;
  bool CoverEverything(Right right) const { return Cover(right, "*", "*"); }

 private:
  const v1::Principal* principal_;
};

}  // namespace escrow::core
