#include "broker/core/filter/jms_program.h"

#include <algorithm>
#include <type_traits>

#include "absl/container/inlined_vector.h"
#include "broker/core/filter/jms_message.h"
#include "broker/core/filter/like.h"

namespace escrow::core::jms {
namespace {

using sql::Op;

template <typename T>
bool Is(const Value& value) {
  return std::holds_alternative<T>(value);
}

bool IsNumber(const Value& value) {
  return Is<std::int32_t>(value) || Is<std::int64_t>(value) || Is<float>(value) ||
         Is<double>(value);
}

template <typename T>
T As(const Value& number) {
  if (Is<std::int32_t>(number)) return static_cast<T>(std::get<std::int32_t>(number));
  if (Is<std::int64_t>(number)) return static_cast<T>(std::get<std::int64_t>(number));
  if (Is<float>(number)) return static_cast<T>(std::get<float>(number));
  return static_cast<T>(std::get<double>(number));
}

// Gives `use` both numbers in the wider of their types.
Value Promote(const Value& left, const Value& right, auto use) {
  const Value& wider = left.index() > right.index() ? left : right;
  if (Is<double>(wider)) return use(As<double>(left), As<double>(right));
  if (Is<float>(wider)) return use(As<float>(left), As<float>(right));
  if (Is<std::int64_t>(wider)) return use(As<std::int64_t>(left), As<std::int64_t>(right));
  return use(As<std::int32_t>(left), As<std::int32_t>(right));
}

template <typename T>
T Apply(Op op, T left, T right) {
  if (op == Op::kAdd) return left + right;
  if (op == Op::kSubtract) return left - right;
  return op == Op::kMultiply ? left * right : left / right;
}

// As in Java, integers wrap around. Where Java throws, at their division by zero, it is unknown.
template <typename T>
Value Calculate(Op op, T left, T right) {
  if constexpr (std::is_integral_v<T>) {
    if (op == Op::kDivide && right == 0) return Null();
    if (op == Op::kDivide && right != -1) return left / right;
    using Bits = std::make_unsigned_t<T>;
    return static_cast<T>(Apply(op == Op::kDivide ? Op::kMultiply : op, static_cast<Bits>(left),
                                static_cast<Bits>(right)));
  } else {
    return Apply(op, left, right);
  }
}

Value Arithmetic(Op op, const Value& left, const Value& right) {
  if (Is<Null>(left) || Is<Null>(right)) return Null();
  if (!IsNumber(left) || !IsNumber(right)) return Mismatch();
  return Promote(left, right, [op](auto a, auto b) { return Calculate(op, a, b); });
}

// NaN differs from everything, and has no order. So no operator is the negation of another.
template <typename T>
bool Holds(Op op, T left, T right) {
  if (op == Op::kEqual) return left == right;
  if (op == Op::kNotEqual) return left != right;
  if (op == Op::kLess) return left < right;
  if (op == Op::kGreater) return left > right;
  return op == Op::kLessOrEqual ? left <= right : left >= right;
}

Value Compare(Op op, const Value& left, const Value& right) {
  if (Is<Null>(left) || Is<Null>(right)) return Null();
  if (IsNumber(left) && IsNumber(right)) {
    return Promote(left, right, [op](auto a, auto b) { return Value(Holds(op, a, b)); });
  }
  if (left.index() != right.index() || (op != Op::kEqual && op != Op::kNotEqual)) return false;
  if (Is<bool>(left)) return Holds(op, std::get<bool>(left), std::get<bool>(right));
  return Is<absl::string_view>(left) &&
         Holds(op, std::get<absl::string_view>(left), std::get<absl::string_view>(right));
}

// `decisive` is true for OR and false for AND. What is no boolean counts as unknown.
Value Join(const Value& left, const Value& right, bool decisive) {
  for (const Value* side : {&left, &right}) {
    if (Is<bool>(*side) && std::get<bool>(*side) == decisive) return decisive;
  }
  return Is<bool>(left) && Is<bool>(right) ? Value(!decisive) : Value(Null());
}

Value TestText(const sql::Step& step, const Value& value) {
  const auto* text = std::get_if<absl::string_view>(&value);
  if (text == nullptr) return Is<Null>(value) ? value : Value(false);
  if (step.op == Op::kLike) return IsLike(*text, step.texts.front());
  return std::ranges::find(step.texts, *text) != step.texts.end();
}

class Machine {
 public:
  explicit Machine(const v1::StoredMessage& stored) : message_(stored) {}

  void Run(const sql::Step& step) { stack_.push_back(ResultOf(step)); }

  Value Pop() {
    const Value top = stack_.back();
    stack_.pop_back();
    return top;
  }

 private:
  Value ResultOf(const sql::Step& step) {
    switch (step.op) {
      case Op::kTrue:
      case Op::kFalse:
        return step.op == Op::kTrue;
      case Op::kInt:
        return static_cast<std::int32_t>(step.number);
      case Op::kLong:
        return static_cast<std::int64_t>(step.number);
      case Op::kFloat:
        return static_cast<float>(step.number);
      case Op::kDouble:
        return static_cast<double>(step.number);
      case Op::kString:
        return absl::string_view(step.texts.front());
      case Op::kProperty:
        return message_.Get(step.texts.front());
      case Op::kNot: {
        const Value value = Pop();
        return Is<bool>(value) ? Value(!std::get<bool>(value)) : Value(Null());
      }
      case Op::kNegate:
      case Op::kToNumber:
        return Arithmetic(Op::kMultiply, Pop(), step.op == Op::kNegate ? -1 : 1);
      case Op::kIsNull:
        return Is<Null>(Pop());
      case Op::kIn:
      case Op::kLike:
        return TestText(step, Pop());
      default:
        return Combine(step.op);
    }
  }

  Value Combine(Op op) {
    const Value right = Pop();
    const Value left = Pop();
    switch (op) {
      case Op::kAnd:
      case Op::kOr:
        return Join(left, right, op == Op::kOr);
      case Op::kAdd:
      case Op::kSubtract:
      case Op::kMultiply:
      case Op::kDivide:
        return Arithmetic(op, left, right);
      case Op::kBetween: {
        const Value tested = Pop();
        return Join(Compare(Op::kGreaterOrEqual, tested, left),
                    Compare(Op::kLessOrEqual, tested, right), /*decisive=*/false);
      }
      case Op::kNotBetween: {
        const Value tested = Pop();
        return Join(Compare(Op::kLess, tested, left), Compare(Op::kGreater, tested, right),
                    /*decisive=*/true);
      }
      default:
        return Compare(op, left, right);
    }
  }

  MessageView message_;
  absl::InlinedVector<Value, 8> stack_;
};

}  // namespace

bool IsTrue(const sql::Program& program, const v1::StoredMessage& stored) {
  Machine machine(stored);
  for (const sql::Step& step : program) machine.Run(step);
  const Value result = machine.Pop();
  return Is<bool>(result) && std::get<bool>(result);
}

}  // namespace escrow::core::jms
