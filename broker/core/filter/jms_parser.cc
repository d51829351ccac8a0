#include "broker/core/filter/jms_parser.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "broker/core/filter/java_literals.h"
#include "broker/core/filter/like.h"
#include "broker/core/filter/sql_reader.h"
#include "common/status_macros.h"
#include "common/utf8.h"

namespace escrow::core::jms {
namespace {

using sql::Op;
using sql::Token;
using sql::Type;

struct Operator {
  absl::string_view symbol;
  Op op;
};

constexpr auto kEqualities = std::to_array<Operator>({{"=", Op::kEqual}, {"<>", Op::kNotEqual}});
constexpr auto kOrderings = std::to_array<Operator>(
    {{"<", Op::kLess}, {"<=", Op::kLessOrEqual}, {">", Op::kGreater}, {">=", Op::kGreaterOrEqual}});
constexpr auto kSums = std::to_array<Operator>({{"+", Op::kAdd}, {"-", Op::kSubtract}});
constexpr auto kProducts = std::to_array<Operator>({{"*", Op::kMultiply}, {"/", Op::kDivide}});

constexpr auto kNumberHeaders = std::to_array<absl::string_view>({"JMSPriority", "JMSTimestamp"});
constexpr auto kStringHeaders = std::to_array<absl::string_view>(
    {"JMSCorrelationID", "JMSDeliveryMode", "JMSMessageID", "JMSType", "JMSXGroupID"});
// They would be NULL for ever, and their consumer would never learn why it gets nothing.
constexpr auto kHiddenHeaders =
    std::to_array<absl::string_view>({"JMSDeliveryTime", "JMSDestination", "JMSExpiration",
                                      "JMSRedelivered", "JMSReplyTo", "JMSXDeliveryCount"});

class SelectorParser : sql::Reader {
 public:
  using Reader::Reader;

  absl::StatusOr<sql::Program> Run() {
    return ReadAll([this] { return Disjunction(); });
  }

 private:
  Type Disjunction() {
    return Chain("OR", Op::kOr, [this] { return Conjunction(); });
  }
  Type Conjunction() {
    return Chain("AND", Op::kAnd, [this] { return Negation(); });
  }

  Type Negation() {
    if (!Accept("NOT")) return Comparison();
    Require(Nested([this] { return Negation(); }), Type::kCondition);
    return Emit({Op::kNot});
  }

  Type Comparison() {
    Type type = Sum();
    while (Equality(type) || Ordering(type) || NullTest() || Membership(type)) {
      type = Type::kCondition;
    }
    return type;
  }

  bool Equality(Type left) {
    const std::optional<Op> op = AcceptOneOf(kEqualities);
    if (!op) return false;
    const Type right = Sum();
    if (left != Type::kAny) Require(right, left);
    Emit({*op});
    return true;
  }

  bool Ordering(Type left) {
    const std::optional<Op> op = AcceptOneOf(kOrderings);
    if (!op) return false;
    Require(left, Type::kNumber);
    Require(Sum(), Type::kNumber);
    Emit({*op});
    return true;
  }

  bool NullTest() {
    if (!Accept("IS")) return false;
    const bool negated = Accept("NOT");
    Expect("NULL");
    Emit({Op::kIsNull}, negated);
    return true;
  }

  bool Membership(Type left) {
    const bool negated = Accept("NOT");
    if (Accept("BETWEEN")) {
      Require(left, Type::kNumber);
      Require(Sum(), Type::kNumber);
      Expect("AND");
      Require(Sum(), Type::kNumber);
      Emit({negated ? Op::kNotBetween : Op::kBetween});
    } else if (Accept("IN")) {
      Require(left, Type::kString);
      Emit({.op = Op::kIn, .texts = ExpectStrings()}, negated);
    } else if (Accept("LIKE")) {
      Require(left, Type::kString);
      Emit({.op = Op::kLike, .texts = {Pattern()}}, negated);
    } else {
      if (negated) Fail("BETWEEN, IN or LIKE is expected");
      return false;
    }
    return true;
  }

  std::string Pattern() {
    const std::size_t column = next().column;
    const std::string pattern = ExpectString();
    std::string escape;
    if (Accept("ESCAPE")) {
      const std::size_t escape_column = next().column;
      escape = ExpectString();
      if (std::ssize(escape) - std::ranges::count_if(escape, IsContinuation) != 1) {
        FailAt(escape_column, "ESCAPE takes one character");
      }
    }
    absl::StatusOr<std::string> compiled = CompileLike(pattern, escape);
    if (!compiled.ok()) FailAt(column, compiled.status().message());
    return std::move(compiled).value_or("");
  }

  Type Sum() {
    return Calculation(kSums, [this] { return Product(); });
  }
  Type Product() {
    return Calculation(kProducts, [this] { return Signed(); });
  }

  Type Calculation(std::span<const Operator> operators, Rule operand) {
    Type type = operand();
    while (const std::optional<Op> op = AcceptOneOf(operators)) {
      Require(std::exchange(type, Type::kNumber), Type::kNumber);
      Require(operand(), Type::kNumber);
      Emit({*op});
    }
    return type;
  }

  Type Signed() {
    const bool minus = Accept("-");
    if (!minus && !Accept("+")) return Operand();
    if (next().kind == Token::Kind::kNumber) return Literal(minus);
    Require(Nested([this] { return Signed(); }), Type::kNumber);
    Emit({minus ? Op::kNegate : Op::kToNumber});
    return Type::kNumber;
  }

  Type Operand() {
    if (Accept("TRUE")) return Emit({Op::kTrue});
    if (Accept("FALSE")) return Emit({Op::kFalse});
    if (next().kind == Token::Kind::kNumber) return Literal(/*negated=*/false);
    if (next().kind == Token::Kind::kName) return Identifier();
    if (next().kind == Token::Kind::kString) {
      Emit({.op = Op::kString, .texts = {Take()}});
      return Type::kString;
    }
    if (Accept("(")) {
      const Type type = Nested([this] { return Disjunction(); });
      Expect(")");
      return type;
    }
    Fail(next().text == "NULL" ? "NULL is no value; write IS NULL or IS NOT NULL"
                               : "a property or a value is expected");
    return Type::kAny;
  }

  Type Literal(bool negated) {
    const std::optional<sql::Step> step = ParseLiteral(next().text, negated);
    step ? void(Take()) : Fail("this is not a number that Java has");
    Emit(step.value_or(sql::Step()));
    return Type::kNumber;
  }

  Type Identifier() {
    const std::string name = next().text;
    if (std::ranges::count(kHiddenHeaders, name) > 0) {
      Fail(absl::StrCat("a selector cannot use ", name));
    }
    Emit({.op = Op::kProperty, .texts = {Take()}});
    if (std::ranges::count(kNumberHeaders, name) > 0) return Type::kNumber;
    return std::ranges::count(kStringHeaders, name) > 0 ? Type::kString : Type::kAny;
  }

  std::optional<Op> AcceptOneOf(std::span<const Operator> operators) {
    for (const auto& [symbol, op] : operators) {
      if (Accept(symbol)) return op;
    }
    return std::nullopt;
  }
};

}  // namespace

absl::StatusOr<sql::Program> Parse(absl::string_view text, int max_depth) {
  if (!IsUtf8({text.data(), text.size()})) return absl::InvalidArgumentError("it is not UTF-8");
  ESCROW_ASSIGN_OR_RETURN(std::vector<Token> tokens, sql::Tokenize(text, sql::Dialect::kJms));
  return SelectorParser(std::move(tokens), max_depth).Run();
}

}  // namespace escrow::core::jms
