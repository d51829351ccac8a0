#include "broker/core/filter/sql_reader.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace escrow::core::sql {

absl::StatusOr<Program> Reader::ReadAll(Rule condition) {
  const Type type = condition();
  if (next().kind != Token::Kind::kEnd) Fail("AND, OR or the end is expected");
  Require(type, Type::kCondition);
  ESCROW_RETURN_IF_ERROR(error_);
  return std::move(program_);
}

Type Reader::Chain(absl::string_view word, Op op, Rule operand) {
  Type type = operand();
  while (Accept(word)) {
    Require(type, Type::kCondition);
    Require(operand(), Type::kCondition);
    type = Emit({op});
  }
  return type;
}

Type Reader::Nested(Rule rule) {
  if (++depth_ > max_depth_) Fail(absl::StrCat("it is nested more than ", max_depth_, " deep"));
  const Type type = rule();
  --depth_;
  return type;
}

std::vector<std::string> Reader::ExpectStrings() {
  std::vector<std::string> strings;
  Expect("(");
  do {
    strings.push_back(ExpectString());
  } while (Accept(","));
  Expect(")");
  return strings;
}

std::string Reader::Take() {
  std::string text = next().text;
  at_ = std::min(at_ + 1, tokens_.size() - 1);
  return text;
}

bool Reader::Accept(absl::string_view symbol) {
  if (next().kind != Token::Kind::kSymbol || next().text != symbol) return false;
  Take();
  return true;
}

void Reader::Expect(absl::string_view symbol) {
  if (!Accept(symbol)) Fail(absl::StrCat(symbol, " is expected"));
}

std::string Reader::ExpectString() {
  if (next().kind != Token::Kind::kString) Fail("a string in single quotes is expected");
  return Take();
}

Type Reader::Emit(Step step, bool negated) {
  program_.push_back(std::move(step));
  if (negated) program_.push_back({Op::kNot});
  return Type::kCondition;
}

void Reader::Require(Type actual, Type wanted) {
  if (actual == wanted || actual == Type::kAny) return;
  Fail(absl::StrCat("what comes before is not ", wanted == Type::kCondition ? "a condition"
                                                 : wanted == Type::kNumber  ? "a number"
                                                                            : "a string"));
}

void Reader::FailAt(std::size_t column, absl::string_view what) {
  error_.Update(ErrorAt(column, what));
  at_ = tokens_.size() - 1;
}

}  // namespace escrow::core::sql
