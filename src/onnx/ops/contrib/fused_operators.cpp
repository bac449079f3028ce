// What ONNX Runtime's optimiser writes in place of a few standard nodes. Each is lowered as those
// nodes, which rondel's own passes then fuse.
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "onnx/ops/expansion.h"
#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// Empty if there is none.
std::string fused_activation(const OpContext& op) {
  (void)op.choice("activation",
                  {"", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu",
                   "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  return op.get<std::string>("activation", "");
}

Values lower_fused_conv(OpContext& op) {
  const ValueId convolved = lower_part(
      op, "Conv", {op.input(0), op.input(1), optional_input(op, 2)}, op.call().attributes);
  const ValueId y = plus_input(op, convolved, 3);
  const std::string activation = fused_activation(op);
  if (activation.empty()) return {y};
  const auto given = op.get<std::vector<float>>("activation_params", {});
  if (activation == "Clip") {
    if (given.size() != 2)
      fail(ErrorCode::kInvalidModel, "expected two bounds for Clip, got {}", given.size());
    return {lower_part(op, "Clip", {y, like(op.b, y, given[0]), like(op.b, y, given[1])})};
  }
  AttributeMap parameters;
  if (!given.empty()) parameters["alpha"] = given[0];
  if (given.size() > 1) parameters["beta"] = given[1];
  return {lower_part(op, activation, {y}, parameters)};
}

Values lower_fused_gemm(OpContext& op) {
  const ValueId y = lower_part(op, "Gemm", {op.input(0), op.input(1), optional_input(op, 2)},
                               op.call().attributes);
  const std::string activation = fused_activation(op);
  AttributeMap parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto* value = op.find<float>("activation_" + name)) parameters[name] = *value;
  }
  return {activation.empty() ? y : lower_part(op, activation, {y}, parameters)};
}

Values lower_fused_matmul(OpContext& op) {
  Builder& b = op.b;
  // With transBatch, the first axis is the matrices' rows and those up to the last are the batch.
  const auto matrices = [&](int input, const char* flag) {
    const Index rank = op.rank(input);
    return op.flag(flag) && rank > 2 ? move_axis(b, op.input(input), 0, rank - 2) : op.input(input);
  };
  ValueId x = matrices(0, "transBatchA");
  if (op.flag("transA") && op.rank(0) > 1) x = move_axis(b, x, op.rank(0) - 1, op.rank(0) - 2);
  const ValueId y = matmul(b, x, matrices(1, "transBatchB"), op.flag("transB") && op.rank(1) > 1);
  return {times_number(b, y, op.get<float>("alpha", 1))};
}

Values lower_bias_gelu(OpContext& op) {
  return {lower_part(op, "Gelu", {plus_input(op, op.input(0), 1)})};
}

Values lower_fast_gelu(OpContext& op) {
  return {lower_part(op, "Gelu", {plus_input(op, op.input(0), 1)}, {{"approximate", "tanh"}})};
}

Values lower_quick_gelu(OpContext& op) {
  const ValueId x = op.input(0);
  const ValueId scaled = times_number(op.b, x, op.get<float>("alpha", 1.702F));
  return {multiply(op.b, x, lower_part(op, "Sigmoid", {scaled}))};
}

// The normalised tensor, and the inverse of the root mean square that it was divided by.
Values normalise_by_power(OpContext& op, ValueId x, ValueId scale, Index axis, float epsilon) {
  Builder& b = op.b;
  Shape axes(b.rank(x) - normal_axis(axis, b.rank(x)));
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  const ValueId mean = lower_part(op, "ReduceMean", {multiply(b, x, x), b.integers(axes)});
  const ValueId root = lower_part(op, "Sqrt", {add(b, mean, like(b, x, epsilon))});
  const ValueId inverse = lower_part(op, "Reciprocal", {root});
  return {multiply(b, multiply(b, x, inverse), scale), inverse};
}

Values lower_simplified_layer_norm(OpContext& op) {
  return normalise_by_power(op, op.floats(0), op.floats(1), op.axis(-1),
                            op.get<float>("epsilon", 1e-5F));
}

float skip_epsilon(const OpContext& op) { return op.get<float>("epsilon", 1e-12F); }

Values lower_skip_layer_norm(OpContext& op) {
  const ValueId sum = plus_input(op, add(op.b, op.floats(0), op.floats(1)), 4);
  Values results =
      lower_part_fully(op, "LayerNormalization", {sum, op.input(2), optional_input(op, 3)},
                       {{"epsilon", skip_epsilon(op)}}, op.output_count() > 1 ? 3 : 1);
  if (op.output_count() > 1) results.push_back(sum);
  return results;
}

Values lower_skip_simplified_layer_norm(OpContext& op) {
  Builder& b = op.b;
  const ValueId sum = plus_input(op, add(b, op.floats(0), op.floats(1)), 3);
  const Values results = normalise_by_power(op, sum, op.floats(2), -1, skip_epsilon(op));
  const ValueId no_mean =
      lower_part(op, "ConstantOfShape", {lower_part(op, "Shape", {results[1]})});
  return {results[0], no_mean, results[1], sum};
}

constexpr std::array kFusedRows{
    OpDef{"SimplifiedLayerNormalization", 2, lower_simplified_layer_norm,
          "axis epsilon stash_type"},
    OpDef{"com.microsoft.BiasGelu", 2, lower_bias_gelu},
    OpDef{"com.microsoft.FastGelu", 2, lower_fast_gelu},
    OpDef{"com.microsoft.FusedConv", 4, lower_fused_conv,
          "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    OpDef{"com.microsoft.FusedGemm", 3, lower_fused_gemm,
          "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    OpDef{"com.microsoft.FusedMatMul", 2, lower_fused_matmul,
          "alpha transA transB transBatchA transBatchB"},
    OpDef{"com.microsoft.Gelu", 1, lower_bias_gelu},
    OpDef{"com.microsoft.QuickGelu", 1, lower_quick_gelu, "alpha"},
    OpDef{"com.microsoft.SkipLayerNormalization", 5, lower_skip_layer_norm, "epsilon"},
    OpDef{"com.microsoft.SkipSimplifiedLayerNormalization", 4, lower_skip_simplified_layer_norm,
          "epsilon"},
    OpDef{"com.microsoft.TransposeMatMul", 2, lower_fused_matmul, "alpha transA transB"},
};

}  // namespace

std::span<const OpDef> fused_operators() { return kFusedRows; }

}  // namespace rondel::ops
