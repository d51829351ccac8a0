// What the parsers of both dialects share: they read tokens, check types and emit steps.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "broker/core/filter/sql_program.h"
#include "broker/core/filter/sql_tokens.h"

namespace escrow::core::sql {

// What an expression is known to give. A property may turn out to be anything.
enum class Type : std::uint8_t { kAny, kCondition, kNumber, kString };

// Each rule emits its operands and then its operator. After the first error the input seems to
// end, so the rules need no checks of their own.
class Reader {
 public:
  Reader(std::vector<Token> tokens, int max_depth)
      : tokens_(std::move(tokens)), max_depth_(max_depth) {}

 protected:
  using Rule = absl::FunctionRef<Type()>;

  // Gives the program, if the rule reads a condition and leaves nothing.
  absl::StatusOr<Program> ReadAll(Rule condition);
  // Conditions with `word` between them.
  Type Chain(absl::string_view word, Op op, Rule operand);
  // For every rule that can come back to itself.
  Type Nested(Rule rule);
  // Strings in brackets, with commas between them.
  std::vector<std::string> ExpectStrings();

  const Token& next() const { return tokens_[at_]; }
  std::string Take();
  bool Accept(absl::string_view symbol);
  void Expect(absl::string_view symbol);
  std::string ExpectString();

  Type Emit(Step step, bool negated = false);
  void Require(Type actual, Type wanted);
  void Fail(absl::string_view what) { FailAt(next().column, what); }
  void FailAt(std::size_t column, absl::string_view what);

 private:
  const std::vector<Token> tokens_;
  const int max_depth_;
  std::size_t at_ = 0;
  int depth_ = 0;
  Program program_;
  absl::Status error_;
};

}  // namespace escrow::core::sql
