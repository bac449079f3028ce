// Operators that combine the elements of tensors which broadcast together.

#include <array>

#include "onnx/ops/op_table.h"
#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/elementwise.h"
#include "primitives/scalar_functions.h"

namespace rondel::ops {
namespace {

using kernels::UnaryKind;

template <ValueId (*kCombine)(Builder&, ValueId, ValueId)>
Values lower_pair(OpContext& op) {
  return {kCombine(op.b, op.input(0), op.input(1))};
}

template <ValueId (*kCombine)(Builder&, ValueId, ValueId)>
Values lower_any_number(OpContext& op) {
  ValueId result = op.input(0);
  for (int i = 1; i < op.input_count(); ++i) result = kCombine(op.b, result, op.input(i));
  return {result};
}

template <ValueId (*kCompare)(Builder&, ValueId, ValueId)>
Values lower_swapped(OpContext& op) {
  return {kCompare(op.b, op.input(1), op.input(0))};
}

template <class Predicate, class... Bytes>
Values lower_logic(OpContext& op) {
  Values operands;
  for (int i = 0; i < int{sizeof...(Bytes)}; ++i) {
    expect_dtype(op.b, operands.emplace_back(op.input(i)), DType::kBool);
  }
  return {apply(op.b, scalar_row<scalar::Test<Predicate>, Bytes...>, operands, DType::kBool)};
}

Values lower_where(OpContext& op) { return {where(op.b, op.input(0), op.input(1), op.input(2))}; }

Values lower_prelu(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.input(0);
  if (b.dtype(x) != DType::kFloat32)
    return {where(b, less(b, x, like(b, x, 0)), multiply(b, x, op.input(1)), x)};
  const auto slope = b.scalar_of(op.input(1));
  if (slope && op.rank(1) <= op.rank(0)) return {apply(b, {UnaryKind::kLeakyRelu, *slope}, x)};
  return {prelu(b, x, op.input(1))};
}

Values lower_mean(OpContext& op) {
  const ValueId total = lower_any_number<add>(op)[0];
  return {divide(op.b, total, like(op.b, total, op.input_count()))};
}

Values lower_mod(OpContext& op) {
  return op.flag("fmod") ? lower_pair<truncated_remainder>(op) : lower_pair<remainder>(op);
}

template <class F>
Values combine_bits(OpContext& op, ValueId y) {
  const TensorType type = op.b.symbolic_type(op.input(0)).present();
  if (kind_of(type.dtype) != 'i' && kind_of(type.dtype) != 'u')
    fail(ErrorCode::kInvalidModel, "expected integers, got {}", to_string(type));
  expect_dtype(op.b, y, type.dtype);
  const auto row = []<class T>(T) -> ScalarMap::Row { return scalar_row<F, T, T>; };
  return {apply(op.b, visit_element_size(type.element_bytes(), row), {op.input(0), y}, type.dtype)};
}

template <class Operator>
Values lower_bitwise(OpContext& op) {
  return combine_bits<scalar::Wrapping<Operator>>(op, op.input(1));
}

Values lower_bitwise_not(OpContext& op) {
  return combine_bits<scalar::Wrapping<std::bit_xor<>>>(
      op, cast(op.b, op.b.integer(-1), op.b.dtype(op.input(0))));
}

Values lower_bit_shift(OpContext& op) {
  (void)op.required<std::string>("direction");
  if (op.choice("direction", {"LEFT", "RIGHT"}) == 0)
    return combine_bits<scalar::ShiftLeft>(op, op.input(1));
  return kind_of(op.b.dtype(op.input(0))) == 'u'
             ? combine_bits<scalar::ShiftRight<false>>(op, op.input(1))
             : combine_bits<scalar::ShiftRight<true>>(op, op.input(1));
}

using Byte = std::uint8_t;

constexpr std::array kArithmeticRows{
    OpDef{"Add", 2, lower_pair<add>},
    OpDef{"And", 2, lower_logic<std::logical_and<>, Byte, Byte>},
    OpDef{"BitShift", 2, lower_bit_shift, "direction"},
    OpDef{"BitwiseAnd", 2, lower_bitwise<std::bit_and<>>},
    OpDef{"BitwiseNot", 1, lower_bitwise_not},
    OpDef{"BitwiseOr", 2, lower_bitwise<std::bit_or<>>},
    OpDef{"BitwiseXor", 2, lower_bitwise<std::bit_xor<>>},
    OpDef{"Div", 2, lower_pair<divide>},
    OpDef{"Equal", 2, lower_pair<equal>},
    OpDef{"Greater", 2, lower_swapped<less>},
    OpDef{"GreaterOrEqual", 2, lower_swapped<less_or_equal>},
    OpDef{"Less", 2, lower_pair<less>},
    OpDef{"LessOrEqual", 2, lower_pair<less_or_equal>},
    OpDef{"Max", kAnyNumber, lower_any_number<maximum>},
    OpDef{"Mean", kAnyNumber, lower_mean},
    OpDef{"Min", kAnyNumber, lower_any_number<minimum>},
    OpDef{"Mod", 2, lower_mod, "fmod"},
    OpDef{"Mul", 2, lower_pair<multiply>},
    OpDef{"Not", 1, lower_logic<std::logical_not<>, Byte>, "", "", 1},
    OpDef{"Or", 2, lower_logic<std::logical_or<>, Byte, Byte>},
    OpDef{"PRelu", 2, lower_prelu},
    OpDef{"Pow", 2, lower_pair<power>},
    OpDef{"Sub", 2, lower_pair<subtract>},
    OpDef{"Sum", kAnyNumber, lower_any_number<add>},
    OpDef{"Where", 3, lower_where},
    OpDef{"Xor", 2, lower_logic<scalar::EitherOr, Byte, Byte>},
};

}  // namespace

std::span<const OpDef> arithmetic_operators() { return kArithmeticRows; }

}  // namespace rondel::ops
