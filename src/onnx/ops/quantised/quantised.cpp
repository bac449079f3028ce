// Operators on quantised tensors. Their products run on the float32 kernels, exactly.
#include "onnx/ops/quantised/quantised.h"

#include <array>

#include "onnx/ops/op_table.h"
#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/count_up.h"
#include "primitives/indexing.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"
#include "primitives/plain.h"

namespace rondel::ops {
namespace {

// A sum of this many products of two centred bytes stays below 2^24, so float32 holds it exactly.
constexpr Index kExactDepth = 256;

// The 256 levels that span a tensor's values and zero.
struct Levels {
  Levels(const float* x, Index count) {
    constexpr Index kLanes = 16;  // Independent chains, which the compiler makes vectors of.
    std::array<float, kLanes> lows{};
    std::array<float, kLanes> highs{};
    const auto take = [&](Index first, Index lanes) {
      for (Index i = 0; i < lanes; ++i) {
        lows[i] = std::min(lows[i], x[first + i]);
        highs[i] = std::max(highs[i], x[first + i]);
      }
    };
    for (Index first = 0; first + kLanes <= count; first += kLanes) take(first, kLanes);
    take(count - count % kLanes, count % kLanes);
    const float low = std::ranges::min(lows);
    const float high = std::ranges::max(highs);
    if (low != high) scale = (high - low) / 255;
    zero = level_of(-low);
  }

  // Adding 1.5 · 2^23 rounds to even. NaN takes level 0.
  [[nodiscard]] float level_of(float x) const noexcept {
    const float rounded = x / scale + 0x1.8p23F - 0x1.8p23F;
    return std::min(std::max(0.0F, rounded + zero), 255.0F);
  }

  float scale = 1;
  float zero = 0;
};

Values quantise_dynamically(Builder& b, ValueId x) {
  expect_dtype(b, x, DType::kFloat32);
  const Index count = b.type(x).elements();
  const auto run = [=](const Call& call, Index step) {
    const auto* from = call.in<float>(0, step);
    auto* to = call.out<std::uint8_t>(0, step);
    const Levels levels(from, count);
    std::transform(from, from + count, to, [levels](float value) {
      return static_cast<std::uint8_t>(levels.level_of(value));
    });
    *call.out<float>(1, step) = levels.scale;
    *call.out<std::uint8_t>(2, step) = static_cast<std::uint8_t>(levels.zero);
  };
  return b.emit(std::make_shared<OpaquePrimitive>(plain_primitive(run, cost::map_ns(count, 32))),
                {x}, {{DType::kUint8, b.shape(x)}, {DType::kFloat32, {}}, {DType::kUint8, {}}});
}

Values lower_dynamic_quantize_linear(OpContext& op) {
  return quantise_dynamically(op.b, op.input(0));
}

ValueId input_if_any(const OpContext& op, int input) {
  return op.has(input) ? op.input(input) : kAbsent;
}

// A scale or a zero point, shaped to broadcast over x. A vector lies along `axis`.
ValueId spread_over(Builder& b, ValueId x, ValueId parameter, Index axis, Index block_size = 0) {
  const Index size = b.type(parameter).elements();
  if (size == 1) return reshape(b, parameter, {});
  if (block_size > 0) {
    const ValueId blocks =
        divide(b, count_up(b, b.shape(x)[normal_axis(axis, b.rank(x))]), b.integer(block_size));
    parameter = gather(b, parameter, normal_axis(axis, b.rank(parameter)), blocks);
  } else if (b.rank(parameter) == 1) {
    parameter =
        reshape(b, parameter, with_extent(Shape(b.rank(x), 1), normal_axis(axis, b.rank(x)), size));
  }
  if (broadcast_shapes(b.shape(x), b.shape(parameter)) != b.shape(x)) {
    fail(ErrorCode::kInvalidInput,
         "expected a scale or zero point that fits shape {}, got shape {}", to_string(b.shape(x)),
         to_string(b.shape(parameter)));
  }
  return parameter;
}

ValueId linear_parameter(OpContext& op, int input, DType dtype) {
  return spread_over(op.b, op.input(0), cast(op.b, op.input(input), dtype),
                     op.get<Index>("axis", 1), op.get<Index>("block_size", 0));
}

Values lower_quantize_linear(OpContext& op) {
  Builder& b = op.b;
  const DType dtype =
      op.has(2) ? b.dtype(op.input(2)) : dtype_attribute(op, "output_dtype", DType::kUint8);
  const ValueId x = cast(b, op.input(0), DType::kFloat32);
  const ValueId levels = round_to_even(b, divide(b, x, linear_parameter(op, 1, DType::kFloat32)));
  return {cast(b, op.has(2) ? add(b, levels, linear_parameter(op, 2, DType::kFloat32)) : levels,
               dtype)};
}

Values lower_dequantize_linear(OpContext& op) {
  Builder& b = op.b;
  ValueId x = cast(b, op.input(0), DType::kFloat32);
  if (op.has(2)) x = subtract(b, x, linear_parameter(op, 2, DType::kFloat32));
  return {multiply(b, x, linear_parameter(op, 1, DType::kFloat32))};
}

// Adds up part(range) over runs of [0, count) that are at most `most` long, as int32.
template <class Part>
ValueId sum_of_parts(Builder& b, Index count, Index most, const Part& part) {
  constexpr Index kMaxParts = 4096;
  if (count > kMaxParts * most)
    fail(ErrorCode::kLimitExceeded, "a sum of integers is over {} long", kMaxParts * most);
  ValueId total = cast(b, part(Range{0, std::min(most, count)}), DType::kInt32);
  for (Index first = most; first < count; first += most)
    total =
        add(b, total, cast(b, part(Range{first, std::min(first + most, count)}), DType::kInt32));
  return total;
}

ValueId integer_product(Builder& b, ValueId x, ValueId x_zero, ValueId y, ValueId y_zero) {
  x = centred(b, x, x_zero, -2);
  y = centred(b, y, y_zero, -1);
  const Index x_axis = normal_axis(-1, b.rank(x));
  const Index y_axis = normal_axis(b.rank(y) > 1 ? -2 : 0, b.rank(y));
  if (b.shape(x)[x_axis] != b.shape(y)[y_axis]) return matmul(b, x, y);  // Which refuses them.
  return sum_of_parts(b, b.shape(x)[x_axis], kExactDepth, [&](Range run) {
    return matmul(b, slice(b, x, x_axis, run), slice(b, y, y_axis, run));
  });
}

Values lower_matmul_integer(OpContext& op) {
  return {
      integer_product(op.b, op.input(0), input_if_any(op, 2), op.input(1), input_if_any(op, 3))};
}

Values scaled_product(OpContext& op, const Values& x, int y_scale, int y_zero, int bias) {
  Builder& b = op.b;
  const ValueId sums = integer_product(b, x[0], x[2], op.input(1), input_if_any(op, y_zero));
  const ValueId y =
      multiply(b, cast(b, sums, DType::kFloat32), multiply(b, x[1], op.floats(y_scale)));
  return {op.has(bias) ? add(b, y, op.floats(bias)) : y};
}

Values lower_dynamic_quantize_matmul(OpContext& op) {
  return scaled_product(op, quantise_dynamically(op.b, op.input(0)), 2, 3, 4);
}

Values lower_matmul_integer_to_float(OpContext& op) {
  return scaled_product(op, {op.input(0), op.floats(2), input_if_any(op, 4)}, 3, 5, 6);
}

Values lower_conv_integer(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = centred(b, op.input(0), input_if_any(op, 2), 1);
  const ValueId w = centred(b, op.input(1), input_if_any(op, 3), 0);
  const auto convolve = [&](ValueId input, ValueId weights) {
    OpContext conv(b, op.call(), {input, weights, kAbsent, kAbsent}, 1);
    return find_operator("Conv")->lower(conv)[0];
  };
  const Index channels = b.shape(w)[normal_axis(1, b.rank(w))];
  const Index taps = std::max<Index>(1, product(b.shape(w), 2, b.rank(w)));
  if (channels * taps <= kExactDepth) return {cast(b, convolve(x, w), DType::kInt32)};
  if (taps > kExactDepth || b.shape(x)[normal_axis(1, b.rank(x))] != channels)
    return {
        cast(b, convolve(cast(b, x, DType::kFloat64), cast(b, w, DType::kFloat64)), DType::kInt32)};
  return {sum_of_parts(b, channels, kExactDepth / taps, [&](Range run) {
    return convolve(slice(b, x, 1, run), slice(b, w, 1, run));
  })};
}

constexpr std::array kQuantisedRows{
    OpDef{"ConvInteger", 4, lower_conv_integer,
          "auto_pad dilations group kernel_shape pads strides"},
    OpDef{"DequantizeLinear", 3, lower_dequantize_linear, "axis block_size output_dtype"},
    OpDef{"DynamicQuantizeLinear", 1, lower_dynamic_quantize_linear},
    OpDef{"MatMulInteger", 4, lower_matmul_integer},
    OpDef{"QuantizeLinear", 3, lower_quantize_linear,
          "axis block_size output_dtype precision saturate"},
    OpDef{"com.microsoft.DynamicQuantizeMatMul", 5, lower_dynamic_quantize_matmul},
    OpDef{"com.microsoft.MatMulIntegerToFloat", 7, lower_matmul_integer_to_float},
};

}  // namespace

ValueId centred(Builder& b, ValueId weights, ValueId zero_point, Index axis) {
  if (b.dtype(weights) == DType::kFloat32) return weights;
  if (b.dtype(weights) != DType::kInt8) expect_dtype(b, weights, DType::kUint8);
  const ValueId wide = cast(b, weights, DType::kFloat32);
  if (zero_point == kAbsent) return wide;
  expect_dtype(b, zero_point, b.dtype(weights));
  return subtract(b, wide, spread_over(b, wide, cast(b, zero_point, DType::kFloat32), axis));
}

ValueId lstm_weights(Builder& b, ValueId weights, ValueId scale, ValueId zero_point) {
  if (b.dtype(weights) == DType::kFloat32) return weights;
  // There is one of each for a direction, or one for each of its columns.
  const auto by_column = [&](ValueId parameter) {
    if (b.rank(weights) != 3 || parameter == kAbsent || b.rank(parameter) == 0)
      fail(ErrorCode::kInvalidModel,
           "expected weights with three axes, and a scale and a zero point for each direction");
    return b.rank(parameter) == 1 ? parameter
                                  : reshape(b, parameter, with_axis(b.shape(parameter), 1, 1));
  };
  const ValueId levels = centred(b, weights, by_column(zero_point), 0);
  return transpose(b, multiply(b, levels, spread_over(b, levels, by_column(scale), 0)), {0, 2, 1});
}

ValueId requantised(Builder& b, ValueId x) {
  expect_dtype(b, x, DType::kFloat32);
  const Index count = b.type(x).elements();
  const auto run = [=](const Call& call, Index step) {
    const auto* from = call.in<float>(0, step);
    const Levels levels(from, count);
    std::transform(from, from + count, call.out<float>(0, step), [levels](float value) {
      return (levels.level_of(value) - levels.zero) * levels.scale;
    });
  };
  return b.emit(plain_primitive(run, cost::map_ns(count, 32)), {x}, b.type(x));
}

std::span<const OpDef> quantised_operators() { return kQuantisedRows; }

}  // namespace rondel::ops
