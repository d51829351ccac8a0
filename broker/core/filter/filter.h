// Which messages a pull wants.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "broker/core/base/refusal.h"
#include "broker/core/filter/sql_program.h"
#include "escrow/v1/consumer.pb.h"

namespace escrow::core {

// Immutable, so any thread may use it.
class Filter {
 public:
  // Gives null for a filter that matches everything.
  static Refusal Parse(const v1::Filter& text, std::shared_ptr<const Filter>& filter);

  // The standard spelling of a filter, which may be null.
  static const v1::Filter& TextOf(const Filter* filter);
  // A hash of that.
  using Id = std::pair<std::uint64_t, std::uint64_t>;
  static Id IdOf(const v1::Filter& text);

  bool Matches(const v1::StoredMessage& stored) const;
  // The memory that it takes, or a little more.
  std::size_t SpaceUsed() const;

 private:
  // Sorted.
  using Tags = std::vector<std::string>;

  v1::Filter text_;
  std::variant<Tags, sql::Program> test_;
};

inline const std::string& ExpressionOf(const v1::Filter& text) {
  if (text.has_jms()) return text.jms();
  return text.has_sql() ? text.sql() : text.tags();
}

}  // namespace escrow::core
