// The operators that convert between floats and levels.
#include <array>

#include "onnx/ops/op_table.h"
#include "onnx/ops/quantised/quantised.h"
#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/count_up.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

Values lower_dynamic_quantize_linear(OpContext& op) {
  const Quantised x = quantise_dynamically(op.b, op.input(0));
  return {x.levels, x.scale, x.zero};
}

ValueId linear_parameter(const OpContext& op, int input) {
  return spread_over(op.b, op.input(0), cast(op.b, op.input(input), DType::kFloat32),
                     op.get<Index>("axis", 1), op.get<Index>("block_size", 0));
}

Values lower_quantize_linear(OpContext& op) {
  Builder& b = op.b;
  const DType dtype =
      op.has(2) ? b.dtype(op.input(2)) : dtype_attribute(op, "output_dtype", DType::kUint8);
  const ValueId x = cast(b, op.input(0), DType::kFloat32);
  const ValueId scale = linear_parameter(op, 1);
  const ValueId zero = op.has(2) ? linear_parameter(op, 2) : kAbsent;
  if (is_8_bit(dtype)) return {quantise(b, x, scale, zero, dtype)};
  const ValueId levels = round_to_even(b, divide(b, x, scale));
  return {cast(b, zero != kAbsent ? add(b, levels, zero) : levels, dtype)};
}

Values lower_dequantize_linear(OpContext& op) {
  Builder& b = op.b;
  const Quantised x{op.input(0), linear_parameter(op, 1),
                    op.has(2) ? linear_parameter(op, 2) : kAbsent};
  // The scale has a gradient, which the separate steps give.
  if (is_8_bit(b.dtype(x.levels)) && !b.target().for_gradients) return {dequantise(b, x)};
  const ValueId wide = cast(b, x.levels, DType::kFloat32);
  return {multiply(b, x.zero != kAbsent ? subtract(b, wide, x.zero) : wide, x.scale)};
}

constexpr std::array kLevelConversionRows{
    OpDef{"DequantizeLinear", 3, lower_dequantize_linear, "axis block_size output_dtype"},
    OpDef{"DynamicQuantizeLinear", 1, lower_dynamic_quantize_linear},
    OpDef{"QuantizeLinear", 3, lower_quantize_linear,
          "axis block_size output_dtype precision saturate"},
    OpDef{"com.microsoft.DequantizeLinear", 3, lower_dequantize_linear, "axis"},
    OpDef{"com.microsoft.QuantizeLinear", 3, lower_quantize_linear, "axis"},
};

}  // namespace

Quantised read_quantised(const OpContext& op, int levels, int scale, int zero) {
  const Quantised x{op.input(levels), scale < 0 ? kAbsent : op.input(scale),
                    input_if_any(op, zero)};
  if (op.b.dtype(x.levels) != DType::kInt8) expect_dtype(op.b, x.levels, DType::kUint8);
  if (x.scale != kAbsent) expect_dtype(op.b, x.scale, DType::kFloat32);
  if (x.zero != kAbsent) expect_dtype(op.b, x.zero, op.b.dtype(x.levels));
  return x;
}

Quantised read_per_tensor(const OpContext& op, int levels, int scale, int zero) {
  Quantised x = read_quantised(op, levels, scale, zero);
  for (ValueId* parameter : {&x.scale, &x.zero}) {
    if (*parameter != kAbsent) *parameter = only_element(op.b, *parameter);
  }
  return x;
}

ValueId spread_over(Builder& b, ValueId x, ValueId parameter, Index axis, Index block_size) {
  const Index size = b.type(parameter).elements();
  if (size == 1) return reshape(b, parameter, {});
  if (block_size > 0) {
    const ValueId blocks =
        divide(b, count_up(b, b.dims(x)[normal_axis(axis, b.rank(x))]), b.integer(block_size));
    parameter = gather(b, parameter, normal_axis(axis, b.rank(parameter)), blocks);
  } else if (b.rank(parameter) == 1) {
    parameter =
        reshape(b, parameter, with_extent(Shape(b.rank(x), 1), normal_axis(axis, b.rank(x)), size));
  }
  if (broadcast_shapes(b.dims(x), b.dims(parameter)) != b.dims(x)) {
    fail(ErrorCode::kInvalidInput,
         "expected a scale or zero point that fits shape {}, got shape {}", to_string(b.shape(x)),
         to_string(b.shape(parameter)));
  }
  return parameter;
}

ValueId quantise_result(const OpContext& op, ValueId y, ValueId scale, int zero, DType fallback) {
  Builder& b = op.b;
  const ValueId origin = op.has(zero) ? only_element(b, op.input(zero)) : kAbsent;
  if (origin != kAbsent && b.dtype(origin) != DType::kInt8) expect_dtype(b, origin, DType::kUint8);
  expect_dtype(b, scale, DType::kFloat32);
  return quantise(b, y, only_element(b, scale), origin,
                  origin != kAbsent ? b.dtype(origin) : fallback);
}

ValueId lower_as(const OpContext& op, std::string_view name, Values inputs) {
  ir::OperatorCall call = op.call();
  call.name = name;
  call.own_inputs = static_cast<int>(inputs.size());
  OpContext other(op.b, call, std::move(inputs), 1);
  return find_operator(name)->lower(other)[0];
}

std::span<const OpDef> level_conversion_operators() { return kLevelConversionRows; }

}  // namespace rondel::ops
