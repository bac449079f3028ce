// What the operators on quantised tensors share with each other, and with the other families.
#pragma once

#include <array>
#include <string_view>

#include "onnx/ops/op_context.h"
#include "primitives/integer_products.h"

namespace rondel::ops {

[[nodiscard]] inline ValueId input_if_any(const OpContext& op, int input) {
  return op.has(input) ? op.input(input) : kAbsent;
}

// From those inputs, of which the scale may be -1 for none and the zero point may be left out.
// Throws Error unless the levels are int8 or uint8, and the zero point is of their type.
[[nodiscard]] Quantised read_quantised(const OpContext& op, int levels, int scale, int zero);
// Likewise, and unless there is at most one scale and one zero point, which it gives as scalars.
[[nodiscard]] Quantised read_per_tensor(const OpContext& op, int levels, int scale, int zero);

// A scale or a zero point, shaped to broadcast over x. A vector lies along `axis`.
ValueId spread_over(Builder& b, ValueId x, ValueId parameter, Index axis, Index block_size = 0);

// y as levels of the type of the zero point at that input, or of `fallback` if it is left out.
ValueId quantise_result(const OpContext& op, ValueId y, ValueId scale, int zero, DType fallback);

// The first output of another operator, with this node's attributes and these inputs.
ValueId lower_as(const OpContext& op, std::string_view name, Values inputs);

// A Conv between DequantizeLinear nodes keeps its name and its float input, so that it streams as
// any other does. It gets its weights as levels, and these tensors as attributes.
inline constexpr std::array<std::string_view, 4> kQuantisedConvAttributes{
    "x_scale", "x_zero_point", "w_scale", "w_zero_point"};
ValueId lower_quantised_conv(const OpContext& op);
// With fewer filters than this in each of several groups, the float32 kernels are the faster.
inline constexpr Index kMinIntegerFilters = 4;

// MatMulNBits' weights as float32 of [N, K]. If they are that already, it returns them.
ValueId unpacked_weights(const OpContext& op);

}  // namespace rondel::ops
