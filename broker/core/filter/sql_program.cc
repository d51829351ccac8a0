#include "broker/core/filter/sql_program.h"

#include <algorithm>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace escrow::core::sql {
namespace {

struct Null {};
struct Failed {};
using Value = std::variant<Null, Failed, bool, Number, absl::string_view>;

template <typename Type>
bool Is(const Value& value) {
  return std::holds_alternative<Type>(value);
}

bool IsAbsent(const Value& value) { return Is<Null>(value) || Is<Failed>(value); }

Value ToNumber(const Value& value) {
  if (IsAbsent(value) || Is<Number>(value)) return value;
  const auto number =
      Is<bool>(value) ? std::nullopt : ParseNumber(std::get<absl::string_view>(value));
  return number ? Value(*number) : Failed();
}

Value ToBool(const Value& value) {
  if (IsAbsent(value) || Is<bool>(value)) return value;
  if (const auto* text = std::get_if<absl::string_view>(&value)) {
    if (absl::EqualsIgnoreCase(*text, "true")) return true;
    if (absl::EqualsIgnoreCase(*text, "false")) return false;
  }
  return Failed();
}

// `decisive` is true for OR and false for AND. A failure counts only if it is reached.
Value Join(const Value& left, const Value& right, bool decisive) {
  for (const Value& side : {left, right}) {
    if (Is<Failed>(side) || (Is<bool>(side) && std::get<bool>(side) == decisive)) return side;
  }
  return Is<Null>(left) ? left : right;
}

template <typename Type>
Value Compare(const Value& left, const Value& right, auto holds) {
  if (Is<Failed>(left) || Is<Failed>(right)) return Failed();
  if (Is<Null>(left) || Is<Null>(right)) return Null();
  return holds(std::get<Type>(left), std::get<Type>(right));
}

Value Equal(const Value& left, const Value& right) {
  if (Is<Number>(left) || Is<Number>(right)) {
    return Compare<Number>(ToNumber(left), ToNumber(right), std::equal_to());
  }
  if (Is<bool>(left) || Is<bool>(right))
    return Compare<bool>(ToBool(left), ToBool(right), std::equal_to());
  return Compare<absl::string_view>(left, right, std::equal_to());
}

Value TestText(const Step& step, const Value& value) {
  const auto* text = std::get_if<absl::string_view>(&value);
  if (text == nullptr) return IsAbsent(value) ? value : Failed();
  if (step.op == Op::kContains) return absl::StrContains(*text, step.texts.front());
  if (step.op == Op::kStartsWith) return absl::StartsWith(*text, step.texts.front());
  if (step.op == Op::kEndsWith) return absl::EndsWith(*text, step.texts.front());
  return std::ranges::find(step.texts, *text) != step.texts.end();
}

class Machine {
 public:
  explicit Machine(Properties properties) : properties_(properties) {}

  void Run(const Step& step) { stack_.push_back(ResultOf(step)); }

  Value Pop() {
    const Value top = stack_.back();
    stack_.pop_back();
    return top;
  }

 private:
  Value ResultOf(const Step& step) {
    switch (step.op) {
      case Op::kNull:
        return Null();
      case Op::kTrue:
      case Op::kFalse:
        return step.op == Op::kTrue;
      case Op::kNumber:
        return step.number;
      case Op::kString:
        return absl::string_view(step.texts.front());
      case Op::kProperty: {
        const std::string* text = properties_(step.texts.front());
        return text != nullptr ? Value(absl::string_view(*text)) : Null();
      }
      case Op::kNot:
        return Equal(ToBool(Pop()), false);
      case Op::kNegate: {
        const Value number = ToNumber(Pop());
        return IsAbsent(number) ? number : -std::get<Number>(number);
      }
      case Op::kToNumber:
        return ToNumber(Pop());
      case Op::kIsNull: {
        const Value value = Pop();
        return Is<Failed>(value) ? value : Is<Null>(value);
      }
      case Op::kIn:
      case Op::kContains:
      case Op::kStartsWith:
      case Op::kEndsWith:
        return TestText(step, Pop());
      default:
        return Combine(step.op);
    }
  }

  Value Combine(Op op) {
    const Value right = Pop();
    const Value left = Pop();
    if (op == Op::kAnd || op == Op::kOr) return Join(ToBool(left), ToBool(right), op == Op::kOr);
    if (op == Op::kEqual) return Equal(left, right);
    if (op == Op::kLess) return Compare<Number>(ToNumber(left), ToNumber(right), std::less());
    if (op == Op::kGreater) return Compare<Number>(ToNumber(left), ToNumber(right), std::greater());
    const Value tested = ToNumber(Pop());
    return Join(Compare<Number>(ToNumber(left), tested, std::less_equal()),
                Compare<Number>(tested, ToNumber(right), std::less_equal()), false);
  }

  Properties properties_;
  absl::InlinedVector<Value, 8> stack_;
};

}  // namespace

std::optional<Number> ParseNumber(absl::string_view text) {
  if (text.find_first_not_of("0123456789+-.eE") != absl::string_view::npos) return std::nullopt;
  if (std::int64_t integer = 0; absl::SimpleAtoi(text, &integer)) return integer;
  if (double real = 0; absl::SimpleAtod(text, &real)) return real;
  return std::nullopt;
}

bool IsTrue(const Program& program, Properties properties) {
  Machine machine(properties);
  for (const Step& step : program) machine.Run(step);
  const Value result = ToBool(machine.Pop());
  return Is<bool>(result) && std::get<bool>(result);
}

}  // namespace escrow::core::sql
