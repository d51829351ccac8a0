#include "broker/core/filter/sql_parser.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "broker/core/filter/sql_tokens.h"
#include "common/status_macros.h"

namespace escrow::core::sql {
namespace {

// What an expression is known to give. A property may turn out to be anything.
enum class Type : std::uint8_t { kAny, kCondition, kNumber, kString };

// Each rule emits its operands and then its operator. After the first error the input seems to
// end, so the rules need no checks of their own.
class Parser {
 public:
  Parser(std::vector<Token> tokens, int max_depth)
      : tokens_(std::move(tokens)), max_depth_(max_depth) {}

  absl::StatusOr<Program> Run() {
    const Type type = Disjunction();
    if (next().kind != Token::Kind::kEnd) Fail("AND, OR or the end is expected");
    Require(type, Type::kCondition);
    ESCROW_RETURN_IF_ERROR(error_);
    return std::move(program_);
  }

 private:
  Type Disjunction() { return Chain("OR", Op::kOr, &Parser::Conjunction); }
  Type Conjunction() { return Chain("AND", Op::kAnd, &Parser::Equality); }

  Type Chain(absl::string_view word, Op op, Type (Parser::*operand)()) {
    Type type = (this->*operand)();
    while (Accept(word)) {
      Require(type, Type::kCondition);
      Require((this->*operand)(), Type::kCondition);
      type = Emit({op});
    }
    return type;
  }

  Type Equality() {
    for (Type type = Comparison();; type = Type::kCondition) {
      if (const bool negated = Accept("<>"); negated || Accept("=")) {
        Comparison();
        Emit({Op::kEqual}, negated);
      } else if (Accept("IS")) {
        const bool is_not = Accept("NOT");
        Expect("NULL");
        Emit({Op::kIsNull}, is_not);
      } else {
        return type;
      }
    }
  }

  Type Comparison() {
    Type type = Unary();
    while (Ordering(type) || Membership(type)) type = Type::kCondition;
    return type;
  }

  bool Ordering(Type left) {
    const std::string symbol = next().text;
    if (!Accept("<") && !Accept("<=") && !Accept(">") && !Accept(">=")) return false;
    Require(left, Type::kNumber);
    Require(Unary(), Type::kNumber);
    Emit({symbol == "<" || symbol == ">=" ? Op::kLess : Op::kGreater}, symbol.ends_with('='));
    return true;
  }

  bool Membership(Type left) {
    const bool negated = Accept("NOT");
    if (Accept("BETWEEN")) {
      Require(left, Type::kNumber);
      Require(Unary(), Type::kNumber);
      Expect("AND");
      Require(Unary(), Type::kNumber);
      Emit({Op::kBetween}, negated);
      return true;
    }
    Step step;
    if (Accept("IN")) {
      step.op = Op::kIn;
      Expect("(");
      do {
        step.texts.push_back(ExpectString());
      } while (Accept(","));
      Expect(")");
    } else if (const std::optional<Op> op = AcceptTextTest()) {
      step = {.op = *op, .texts = {ExpectString()}};
    } else {
      if (negated) Fail("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH is expected");
      return false;
    }
    Require(left, Type::kString);
    Emit(std::move(step), negated);
    return true;
  }

  std::optional<Op> AcceptTextTest() {
    if (Accept("CONTAINS")) return Op::kContains;
    if (Accept("STARTSWITH")) return Op::kStartsWith;
    if (Accept("ENDSWITH")) return Op::kEndsWith;
    return std::nullopt;
  }

  Type Unary() {
    if (depth_ > max_depth_) Fail(absl::StrCat("it is nested more than ", max_depth_, " deep"));
    ++depth_;
    Type type = Type::kCondition;
    if (const bool minus = Accept("-"); minus || Accept("+")) {
      Require(Unary(), Type::kNumber);
      Emit({minus ? Op::kNegate : Op::kToNumber});
      type = Type::kNumber;
    } else if (Accept("NOT")) {
      Require(Unary(), Type::kCondition);
      Emit({Op::kNot});
    } else if (Accept("(")) {
      type = Disjunction();
      Expect(")");
    } else {
      type = Operand();
    }
    --depth_;
    return type;
  }

  Type Operand() {
    if (Accept("TRUE")) return Emit({Op::kTrue});
    if (Accept("FALSE")) return Emit({Op::kFalse});
    if (next().kind == Token::Kind::kString) {
      Emit({.op = Op::kString, .texts = {ExpectString()}});
      return Type::kString;
    }
    if (next().kind == Token::Kind::kNumber) {
      const std::optional<Number> number = ParseNumber(next().text);
      number ? void(Take()) : Fail("this is not a number");
      Emit({Op::kNumber, number.value_or(0)});
      return Type::kNumber;
    }
    if (next().kind == Token::Kind::kName) {
      Emit({.op = Op::kProperty, .texts = {Take()}});
    } else {
      Accept("NULL") ? void(Emit({Op::kNull})) : Fail("a property or a value is expected");
    }
    return Type::kAny;
  }

  Type Emit(Step step, bool negated = false) {
    program_.push_back(std::move(step));
    if (negated) program_.push_back({Op::kNot});
    return Type::kCondition;
  }

  void Require(Type actual, Type wanted) {
    if (actual == wanted || actual == Type::kAny) return;
    Fail(absl::StrCat("what comes before is not ", wanted == Type::kCondition ? "a condition"
                                                   : wanted == Type::kNumber  ? "a number"
                                                                              : "a string"));
  }

  const Token& next() const { return tokens_[at_]; }

  std::string Take() {
    std::string text = next().text;
    at_ = std::min(at_ + 1, tokens_.size() - 1);
    return text;
  }

  bool Accept(absl::string_view symbol) {
    if (next().kind != Token::Kind::kSymbol || next().text != symbol) return false;
    Take();
    return true;
  }

  void Expect(absl::string_view symbol) {
    if (!Accept(symbol)) Fail(absl::StrCat(symbol, " is expected"));
  }

  std::string ExpectString() {
    if (next().kind != Token::Kind::kString) Fail("a string in single quotes is expected");
    return Take();
  }

  void Fail(absl::string_view what) {
    error_.Update(ErrorAt(next().column, what));
    at_ = tokens_.size() - 1;
  }

  const std::vector<Token> tokens_;
  const int max_depth_;
  std::size_t at_ = 0;
  int depth_ = 0;
  Program program_;
  absl::Status error_;
};

}  // namespace

absl::StatusOr<Program> Parse(absl::string_view text, int max_depth) {
  ESCROW_ASSIGN_OR_RETURN(std::vector<Token> tokens, Tokenize(text));
  return Parser(std::move(tokens), max_depth).Run();
}

}  // namespace escrow::core::sql
