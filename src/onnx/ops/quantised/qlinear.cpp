// ONNX Runtime's QLinear forms of operators without weights. Each dequantises its operands, runs
// the float operator, and quantises the result.
#include <array>

#include "onnx/ops/op_table.h"
#include "onnx/ops/quantised/quantised.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

constexpr std::string_view kQLinearPrefix = "com.microsoft.QLinear";

// The levels at input `first`, with the scale and the zero point that follow them.
ValueId dequantised_input(const OpContext& op, int first) {
  return dequantise(op.b, read_per_tensor(op, first, first + 1, first + 2));
}

// The node's float operator on `inputs`, with its result's scale and zero point from `first` on.
ValueId through_floats(const OpContext& op, Values inputs, int first, int typed_like = 0) {
  const std::string name = op.call().name.substr(kQLinearPrefix.size());
  return quantise_result(op, lower_as(op, name, std::move(inputs)), op.input(first), first + 1,
                         op.b.dtype(op.input(typed_like)));
}

Values lower_qlinear_unary(OpContext& op) {
  return {through_floats(op, {dequantised_input(op, 0)}, 3)};
}

Values lower_qlinear_binary(OpContext& op) {
  return {through_floats(op, {dequantised_input(op, 0), dequantised_input(op, 3)}, 6)};
}

Values lower_qlinear_pool(OpContext& op) {
  if (!op.flag("channels_last") || op.rank(0) < 3) return lower_qlinear_unary(op);
  const Index last = op.rank(0) - 1;
  const ValueId x = move_axis(op.b, dequantised_input(op, 0), last, 1);
  return {move_axis(op.b, through_floats(op, {x}, 3), 1, last)};
}

// For an operator whose meaning has changed between opsets.
Values lower_qlinear_unary_of_opset(const OpContext& op, Index opset) {
  ir::OperatorCall call = op.call();
  call.opset = static_cast<int>(std::clamp<Index>(opset, kOldestOpset, kNewestOpset));
  call.attributes.emplace("axis", Index{-1});
  Values inputs;
  for (int i = 0; i < op.input_count(); ++i) inputs.push_back(input_if_any(op, i));
  OpContext dated(op.b, call, std::move(inputs), 1);
  return lower_qlinear_unary(dated);
}

Values lower_qlinear_softmax(OpContext& op) {
  return lower_qlinear_unary_of_opset(op, op.required<Index>("opset"));
}

Values lower_qlinear_reduce_mean(OpContext& op) {
  return lower_qlinear_unary_of_opset(op, 13);  // In which the axes are an attribute.
}

Values lower_qlinear_concat(OpContext& op) {
  Values parts{dequantised_input(op, 2)};
  for (int first = 5; first < op.input_count(); first += 3)
    parts.push_back(dequantised_input(op, first));
  return {through_floats(op, std::move(parts), 0, 2)};
}

Values lower_qlinear_where(OpContext& op) {
  return {
      through_floats(op, {op.input(0), dequantised_input(op, 1), dequantised_input(op, 4)}, 7, 1)};
}

constexpr std::array kQLinearRows{
    OpDef{"com.microsoft.QLinearAdd", 8, lower_qlinear_binary},
    OpDef{"com.microsoft.QLinearAveragePool", 5, lower_qlinear_pool,
          "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    OpDef{"com.microsoft.QLinearConcat", kAnyNumber, lower_qlinear_concat, "axis"},
    OpDef{"com.microsoft.QLinearGlobalAveragePool", 5, lower_qlinear_pool, "channels_last"},
    OpDef{"com.microsoft.QLinearLeakyRelu", 5, lower_qlinear_unary, "alpha"},
    OpDef{"com.microsoft.QLinearMul", 8, lower_qlinear_binary},
    OpDef{"com.microsoft.QLinearReduceMean", 5, lower_qlinear_reduce_mean, "axes keepdims"},
    OpDef{"com.microsoft.QLinearSigmoid", 5, lower_qlinear_unary},
    OpDef{"com.microsoft.QLinearSoftmax", 5, lower_qlinear_softmax, "axis opset"},
    OpDef{"com.microsoft.QLinearWhere", 9, lower_qlinear_where},
};

}  // namespace

std::span<const OpDef> qlinear_operators() { return kQLinearRows; }

}  // namespace rondel::ops
