// Which messages a pull wants.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "broker/core/filter/sql_program.h"
#include "broker/core/refusal.h"
#include "escrow/v1/consumer.pb.h"

namespace escrow::core {

// Immutable, so any thread may use it.
class Filter {
 public:
  // Gives null for a filter that matches everything.
  static Refusal Parse(const v1::Filter& text, std::shared_ptr<const Filter>& filter);

  bool Matches(const v1::Message& message) const;

 private:
  // Sorted.
  using Tags = std::vector<std::string>;

  std::variant<Tags, sql::Program> test_;
};

}  // namespace escrow::core
