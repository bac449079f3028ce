// Products and convolutions of levels. The usual forms run on the integer kernels. The others, such
// as stacks of weights or depthwise filters, run on the float32 kernels, and their sums are as
// exact.
#include <array>

#include "onnx/ops/nn/convolution.h"
#include "onnx/ops/op_table.h"
#include "onnx/ops/quantised/quantised.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"
#include "primitives/patches.h"

namespace rondel::ops {
namespace {

// A sum of this many products of two centred bytes stays below 2^24, so float32 holds it exactly.
constexpr Index kExactDepth = 256;

// The levels less their zero point, as float32. A vector of zero points lies along `axis`.
ValueId centred(Builder& b, const Quantised& x, Index axis) {
  return dequantise(
      b, {x.levels, kAbsent, x.zero == kAbsent ? kAbsent : spread_over(b, x.levels, x.zero, axis)});
}

// Adds up part(range) over runs of [0, count) that are at most `most` long. The sum of several is
// int32.
template <class Part>
ValueId sum_of_parts(Builder& b, Index count, Index most, const Part& part) {
  constexpr Index kMaxParts = 4096;
  if (count > kMaxParts * most)
    fail(ErrorCode::kLimitExceeded, "a sum of integers is over {} long", kMaxParts * most);
  ValueId total = part(Range{0, std::min(most, count)});
  for (Index first = most; first < count; first += most) {
    total = add(b, cast(b, total, DType::kInt32),
                cast(b, part(Range{first, std::min(first + most, count)}), DType::kInt32));
  }
  return total;
}

// Applies the rest of `product` to its sums. A vector of x's scales lies along `row_axis`, and
// those of the other terms along `output_axis`.
ValueId finish_sums(Builder& b, ValueId sums, const IntegerProduct& product, Index row_axis,
                    Index output_axis) {
  const auto term = [&](ValueId value, Index axis) {
    return cast(b, spread_over(b, sums, value, axis), product.result_type());
  };
  ValueId y = cast(b, sums, product.result_type());
  if (product.offsets != kAbsent) y = add(b, y, term(product.offsets, output_axis));
  if (product.weights.scale == kAbsent) return y;
  y = multiply(
      b, y, multiply(b, term(product.x.scale, row_axis), term(product.weights.scale, output_axis)));
  return product.biases == kAbsent ? y : add(b, y, term(product.biases, output_axis));
}

// Whether a term is absent, or has one element, or is a row of `count`, and adds no axis to `rank`.
bool is_row_term(const Builder& b, ValueId term, Index count, Index rank) {
  if (term == kAbsent) return true;
  const TensorType type = b.type(term);
  return type.rank() <= rank &&
         (type.elements() == 1 || (type.elements() == count && type.shape.back() == count));
}

ValueId multiply_levels(Builder& b, IntegerProduct product, bool is_transposed = false) {
  const ValueId x = product.x.levels;
  const ValueId w = product.weights.levels;
  const Index rank = b.rank(x);
  if (b.rank(w) == 2 && rank > 0 && !b.target().for_gradients) {
    const Index depth = b.shape(w)[is_transposed ? 1 : 0];
    const Index columns = b.shape(w)[is_transposed ? 0 : 1];
    const auto fits = [&](Index count) {
      return [&, count](ValueId term) { return is_row_term(b, term, count, rank); };
    };
    const Values own{product.weights.zero, product.weights.scale, product.offsets, product.biases};
    if (depth > 0 && depth == b.dims(x).back() && std::ranges::all_of(own, fits(columns)) &&
        std::ranges::all_of(Values{product.x.zero, product.x.scale}, fits(1))) {
      return integer_matmul(b, product, is_transposed);
    }
  }
  if (is_transposed) product.weights.levels = transpose(b, w, {1, 0});
  const ValueId left = centred(b, product.x, -2);
  const ValueId right = centred(b, product.weights, -1);
  const Index left_axis = normal_axis(-1, rank);
  const Index right_axis = normal_axis(b.rank(w) > 1 ? -2 : 0, b.rank(w));
  const Index depth = b.dims(left)[left_axis].pin();
  if (depth != b.dims(right)[right_axis]) return matmul(b, left, right);  // Which refuses them.
  const ValueId sums = sum_of_parts(b, depth, kExactDepth, [&](Range run) {
    return matmul(b, slice(b, left, left_axis, run), slice(b, right, right_axis, run));
  });
  return finish_sums(b, sums, product, -2, -1);
}

ValueId convolve_as_floats(const OpContext& op, const IntegerProduct& product, Index groups) {
  Builder& b = op.b;
  const ValueId x = centred(b, product.x, 1);
  const ValueId w = centred(b, product.weights, 0);
  const Index channels = b.shape(w)[1];
  const Index taps = std::max<Index>(1, rondel::product(b.shape(w), 2, b.rank(w)));
  if (channels * taps <= kExactDepth) return lower_as(op, "Conv", {x, w});
  if (taps > kExactDepth || groups > 1)
    return lower_as(op, "Conv", {cast(b, x, DType::kFloat64), cast(b, w, DType::kFloat64)});
  return sum_of_parts(b, channels, kExactDepth / taps, [&](Range run) {
    return lower_as(op, "Conv", {slice(b, x, 1, run), slice(b, w, 1, run)});
  });
}

// Each position's window becomes a row of a matrix product.
ValueId convolve_levels_as_rows(Builder& b, IntegerProduct product, const SlidingWindow& window,
                                const Dims& result) {
  const ValueId padding = product.x.zero != kAbsent ? product.x.zero : like(b, product.x.levels, 0);
  const ValueId windows = patches(b, product.x.levels, window.axes, window.outputs, padding);
  const Dims shape = b.dims(windows);
  const Dim depth = shape[1] * shape[2];
  product.x.levels = transpose(b, reshape(b, windows, {shape[0], depth, shape[3]}), {0, 2, 1});
  product.weights.levels = reshape(b, product.weights.levels, {result[1], depth});
  return reshape(b, transpose(b, integer_matmul(b, product, true), {0, 2, 1}), result);
}

// `op` gives the attributes.
ValueId convolve_levels(const OpContext& op, const IntegerProduct& product) {
  Builder& b = op.b;
  ir::OperatorCall call = op.call();
  call.own_inputs = 2;
  const OpContext conv(b, call, {product.x.levels, product.weights.levels}, 1);
  const auto [groups, sliding] = read_convolution(conv);
  const WindowAxes& axes = sliding.axes;
  const TensorType weights = b.type(product.weights.levels);
  const Index filters = weights.shape[0];
  for (const ValueId term :
       {product.weights.zero, product.weights.scale, product.offsets, product.biases}) {
    if (is_row_term(b, term, filters, 1)) continue;
    fail(ErrorCode::kInvalidInput,
         "expected one scale, zero point or bias, or one for each of {} filters, got shape {}",
         filters, to_string(b.shape(term)));
  }
  const Dims result = windowed_shape(conv, filters, sliding);
  const Dim positions = rondel::product(sliding.outputs);
  if (!b.target().for_gradients && weights.elements() > 0 && positions > 0) {
    const bool has_planes = axes.size() <= 2 && b.constant_of(product.weights.levels);
    if (groups == 1 && (!has_planes || positions < b.target().kernels.lanes))
      return convolve_levels_as_rows(b, product, sliding, result);
    if (has_planes && (groups == 1 || filters / groups >= kMinIntegerFilters)) {
      const Window window{axes.size() == 2 ? axes[0] : WindowAxis{}, axes.back()};
      return integer_convolution(b, product, window, groups, result);
    }
  }
  return finish_sums(b, convolve_as_floats(op, product, groups), product, 0, 1);
}

ValueId optional_term(const OpContext& op, int input, DType dtype) {
  if (op.has(input)) expect_dtype(op.b, op.input(input), dtype);
  return input_if_any(op, input);
}

// Gives levels of the scale and zero point that start at input `first`. As in ONNX Runtime, the
// three scales become one factor before they meet the sums.
template <class Multiply>
ValueId requantised(const OpContext& op, IntegerProduct product, int first,
                    const Multiply& multiply_all) {
  Builder& b = op.b;
  const ValueId result_scale = only_element(b, op.input(first));
  if (b.type(product.x.scale).elements() == 1) {
    product.weights.scale = multiply(b, only_element(b, product.x.scale), product.weights.scale);
    product.x.scale = b.scalar(1);
  }
  product.weights.scale = divide(b, product.weights.scale, result_scale);
  return quantise_result(op, multiply_all(product), b.scalar(1), first + 1,
                         b.dtype(product.x.levels));
}

Values lower_matmul_integer(OpContext& op) {
  return {multiply_levels(op.b, {read_quantised(op, 0, -1, 2), read_quantised(op, 1, -1, 3)})};
}

Values lower_dynamic_quantize_matmul(OpContext& op) {
  return {
      multiply_levels(op.b, {quantise_dynamically(op.b, op.input(0)), read_quantised(op, 1, 2, 3),
                             kAbsent, optional_term(op, 4, DType::kFloat32)})};
}

// Its scales and its bias may be any that broadcast, since Mul and Add nodes are fused into it.
Values lower_matmul_integer_to_float(OpContext& op) {
  Builder& b = op.b;
  IntegerProduct product{read_quantised(op, 0, 2, 4), read_quantised(op, 1, 3, 5), kAbsent,
                         optional_term(op, 6, DType::kFloat32)};
  const Index rank = op.rank(1) == 2 ? op.rank(0) : 0;
  const Index columns = op.rank(1) == 2 ? op.shape(1)[1] : 1;
  const bool takes_scales = is_row_term(b, product.x.scale, 1, rank) &&
                            is_row_term(b, product.weights.scale, columns, rank);
  if (takes_scales && is_row_term(b, product.biases, columns, rank))
    return {multiply_levels(b, product)};
  product.biases = kAbsent;
  if (!takes_scales) product.x.scale = product.weights.scale = kAbsent;
  ValueId y = multiply_levels(b, product);
  if (!takes_scales)
    y = multiply(b, cast(b, y, DType::kFloat32), multiply(b, op.input(2), op.input(3)));
  return {op.has(6) ? add(b, y, op.input(6)) : y};
}

Values lower_qlinear_matmul(OpContext& op) {
  return {requantised(op, {read_quantised(op, 0, 1, 2), read_quantised(op, 3, 4, 5)}, 6,
                      [&](const IntegerProduct& p) { return multiply_levels(op.b, p); })};
}

Values lower_qgemm(OpContext& op) {
  Builder& b = op.b;
  IntegerProduct product{read_per_tensor(op, 0, 1, 2), read_quantised(op, 3, 4, 5),
                         optional_term(op, 6, DType::kInt32)};
  if (op.rank(0) != 2 || op.rank(3) != 2) {
    fail(ErrorCode::kInvalidInput, "expected matrices for A and B, got shapes {} and {}",
         to_string(op.shape(0)), to_string(op.shape(3)));
  }
  if (op.flag("transA")) product.x.levels = transpose(b, product.x.levels, {1, 0});
  product.x.scale = multiply(b, product.x.scale, b.scalar(op.get<float>("alpha", 1)));
  const auto gemm = [&](const IntegerProduct& p) {
    return multiply_levels(b, p, op.flag("transB"));
  };
  return {op.has(7) ? requantised(op, product, 7, gemm) : gemm(product)};
}

Values lower_conv_integer(OpContext& op) {
  return {convolve_levels(op, {read_per_tensor(op, 0, -1, 2), read_quantised(op, 1, -1, 3)})};
}

Values lower_qlinear_conv(OpContext& op) {
  Builder& b = op.b;
  IntegerProduct product{read_per_tensor(op, 0, 1, 2), read_quantised(op, 3, 4, 5),
                         optional_term(op, 8, DType::kInt32)};
  const Index channel_axis = op.flag("channels_last") && op.rank(0) > 2 ? op.rank(0) - 1 : 1;
  if (channel_axis > 1) product.x.levels = move_axis(b, product.x.levels, channel_axis, 1);
  const ValueId y =
      requantised(op, product, 6, [&](const IntegerProduct& p) { return convolve_levels(op, p); });
  return {move_axis(b, y, 1, channel_axis)};
}

constexpr std::array kQuantisedProductRows{
    OpDef{"ConvInteger", 4, lower_conv_integer,
          "auto_pad dilations group kernel_shape pads strides"},
    OpDef{"MatMulInteger", 4, lower_matmul_integer},
    OpDef{"QLinearConv", 9, lower_qlinear_conv,
          "auto_pad dilations group kernel_shape pads strides"},
    OpDef{"QLinearMatMul", 8, lower_qlinear_matmul},
    OpDef{"com.microsoft.DynamicQuantizeMatMul", 5, lower_dynamic_quantize_matmul},
    OpDef{"com.microsoft.MatMulIntegerToFloat", 7, lower_matmul_integer_to_float},
    OpDef{"com.microsoft.QGemm", 9, lower_qgemm, "alpha transA transB"},
    OpDef{"com.microsoft.QLinearConv", 9, lower_qlinear_conv,
          "auto_pad channels_last dilations group kernel_shape pads strides"},
};

}  // namespace

ValueId lower_quantised_conv(const OpContext& op) {
  Builder& b = op.b;
  Values inputs{kAbsent, op.input(1)};
  for (const std::string_view name : kQuantisedConvAttributes)
    inputs.push_back(b.constant(op.required<Tensor>(name)));
  ir::OperatorCall call = op.call();
  call.own_inputs = static_cast<int>(inputs.size());
  const OpContext whole(b, call, std::move(inputs), 1);
  expect_dtype(b, op.input(0), DType::kFloat32);
  const ValueId x = quantise_result(whole, op.input(0), whole.input(2), 3, DType::kUint8);
  return convolve_levels(op, {{x, only_element(b, whole.input(2)), only_element(b, whole.input(3))},
                              read_quantised(whole, 1, 4, 5),
                              kAbsent,
                              optional_term(op, 2, DType::kFloat32)});
}

std::span<const OpDef> quantised_product_operators() { return kQuantisedProductRows; }

}  // namespace rondel::ops
