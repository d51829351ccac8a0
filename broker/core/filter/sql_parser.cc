#include "broker/core/filter/sql_parser.h"

#include <utility>

#include "broker/core/filter/sql_reader.h"
#include "common/status_macros.h"

namespace escrow::core::sql {
namespace {

class Parser : Reader {
 public:
  using Reader::Reader;

  absl::StatusOr<Program> Run() {
    return ReadAll([this] { return Disjunction(); });
  }

 private:
  Type Disjunction() {
    return Chain("OR", Op::kOr, [this] { return Conjunction(); });
  }
  Type Conjunction() {
    return Chain("AND", Op::kAnd, [this] { return Equality(); });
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
      step = {.op = Op::kIn, .texts = ExpectStrings()};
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
    if (const bool minus = Accept("-"); minus || Accept("+")) {
      Require(Nested([this] { return Unary(); }), Type::kNumber);
      Emit({minus ? Op::kNegate : Op::kToNumber});
      return Type::kNumber;
    }
    if (Accept("NOT")) {
      Require(Nested([this] { return Unary(); }), Type::kCondition);
      return Emit({Op::kNot});
    }
    if (!Accept("(")) return Operand();
    const Type type = Nested([this] { return Disjunction(); });
    Expect(")");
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
};

}  // namespace

absl::StatusOr<Program> Parse(absl::string_view text, int max_depth) {
  ESCROW_ASSIGN_OR_RETURN(std::vector<Token> tokens, Tokenize(text, Dialect::kRocketMq));
  return Parser(std::move(tokens), max_depth).Run();
}

}  // namespace escrow::core::sql
