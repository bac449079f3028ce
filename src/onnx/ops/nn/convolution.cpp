#include "onnx/ops/nn/convolution.h"

#include <array>

#include "onnx/ops/op_table.h"
#include "onnx/ops/quantised/quantised.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/count_up.h"
#include "primitives/indexing.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"
#include "primitives/patches.h"
#include "primitives/plane_convolution.h"

namespace rondel::ops {
namespace {

// The taps that read the input at some output, and not only its padding.
Range live_taps(const WindowAxis& axis) {
  Range live{0, axis.taps};
  while (live.size() > 1 && axis.outputs_inside(live.begin).size() == 0) ++live.begin;
  while (live.size() > 1 && axis.outputs_inside(live.end - 1).size() == 0) --live.end;
  return live;
}

// An input that is shorter than a padded kernel leaves its outer taps with only zeros to multiply.
ValueId without_dead_taps(Builder& b, ValueId weights, Window& window, const Dims& input) {
  for (Index i = 4 - std::ssize(input); i < 2 && b.constant_of(weights); ++i) {
    WindowAxis& axis = window[i];
    const Dim& extent = input.end()[i - 2];
    if (axis.spacing > 1 || extent >= axis.span()) continue;
    (void)extent.pin();
    const Range live = live_taps(axis);
    weights = slice(b, weights, 2 + i, live);
    axis.taps = live.size();
    axis.pad_front -= live.begin * axis.dilation;
  }
  return weights;
}

// With too few positions to fill vectors, each position's window becomes a row of a matrix
// product instead, whose vectors run along the filters. A block of steps then shares the weights.
ValueId convolve_as_rows(Builder& b, ValueId x, ValueId weights, ValueId bias, const Window& window,
                         const Dims& outputs) {
  const ValueId rows = window_rows(b, x, window, outputs);
  const ValueId matrix = reshape(b, weights, {b.shape(weights)[0], b.dims(rows)[2]});
  return transpose(b, filter_windows(b, rows, matrix, bias), {0, 2, 1});
}

ValueId convolve_patches(Builder& b, ValueId x, ValueId weights, ValueId bias,
                         const SlidingWindow& sliding, Index groups) {
  const ValueId taken = patches(b, x, sliding.axes, sliding.outputs, like(b, x, 0));
  const Dims shape = b.dims(taken);
  const Dim depth = shape[1] / groups * shape[2];
  const Index filters = b.shape(weights)[0] / groups;
  const ValueId y = matmul(b, reshape(b, weights, {groups, filters, depth}),
                           reshape(b, taken, {shape[0], groups, depth, shape[3]}));
  return bias == kAbsent ? y : add(b, y, reshape(b, bias, {groups, filters, 1}));
}

// `weights` are [filters, channels / groups, ...].
Values convolve(OpContext& op, ValueId weights, const SlidingWindow& sliding, Index groups) {
  Builder& b = op.b;
  const Index filters = b.shape(weights)[0];
  const SymbolicType result{b.dtype(op.floats(0)), windowed_shape(op, filters, sliding)};
  const ValueId bias = op.has(2) ? op.floats(2, "B", {filters}) : kAbsent;
  if (product(result.shape) == 0) return {zeros(b, result.dtype, result.shape)};
  const std::optional<Window> plane = plane_window(op, sliding.axes);
  if (!plane)
    return {reshape(b, convolve_patches(b, op.floats(0), weights, bias, sliding, groups),
                    result.shape)};
  Window window = *plane;
  weights = reshape(b, weights, {filters, b.shape(weights)[1], window[0].taps, window[1].taps});
  weights = without_dead_taps(b, weights, window, op.dims(0));
  if (groups == 1 && window[0].spacing * window[1].spacing == 1 &&
      product(sliding.outputs) < std::min(filters + 1, 2 * b.target().kernels.lanes)) {
    return {reshape(b, convolve_as_rows(b, op.floats(0), weights, bias, window, sliding.outputs),
                    result.shape)};
  }
  Values inputs{op.floats(0), weights};
  if (bias != kAbsent) inputs.push_back(bias);
  return {b.emit(PlaneConvolution(window, groups), std::move(inputs), result)};
}

// Returns the number of groups.
Index check_weights(const OpContext& op, bool transposed) {
  const Dims x = op.dims(0);
  const Shape w = op.shape(1);
  const auto groups = op.get<Index>("group", 1);
  const bool fits = x.size() >= 3 && w.size() == x.size() && groups > 0 &&
                    groups <= std::max<Index>(x[1].pin(), 1) && w[0] % groups == 0 &&
                    x[1].pin() % groups == 0 && (transposed ? w[0] == x[1] : w[1] == x[1] / groups);
  if (!fits) {
    fail(ErrorCode::kInvalidInput,
         "weights of shape {} in {} groups do not fit an input of shape {}", to_string(w), groups,
         to_string(x));
  }
  return groups;
}

Shape taps_of(const OpContext& op) {
  const Shape weights = op.shape(1);
  Shape taps(weights.begin() + 2, weights.end());
  if (const auto declared = op.get<Shape>("kernel_shape", taps); declared != taps) {
    fail(ErrorCode::kInvalidModel, "kernel_shape {} does not fit weights of shape {}",
         to_string(declared), to_string(weights));
  }
  return taps;
}

Values lower_conv(OpContext& op) {
  if (is_8_bit(op.b.dtype(op.input(1))) && op.find<Tensor>(kQuantisedConvAttributes[0]) != nullptr)
    return {lower_quantised_conv(op)};
  const auto [groups, window] = read_convolution(op);
  return convolve(op, op.floats(1), window, groups);
}

Values lower_conv_transpose(OpContext& op) {
  const Index groups = check_weights(op, true);
  const SlidingWindow window = read_transposed_window(op, taps_of(op));
  const Index channels = op.shape(1)[0] / groups;
  const Index filters = op.shape(1)[1];
  const Index taps = product(taps_of(op));
  // Within each group, swap channels with filters and reverse the taps.
  const Shape extents{groups, filters, channels, taps};
  const Move flip{0,        extents,
                  taps - 1, {channels * filters * taps, taps, filters * taps, -1},
                  0,        dense_strides(extents)};
  const Shape shape = joined({groups * filters, channels}, taps_of(op));
  return convolve(op, rearrange(op.b, {op.floats(1)}, {flip}, shape), window, groups);
}

// Overlap-add: each element goes to the place that a window would have taken it from.
Values lower_col_to_im(OpContext& op) {
  Builder& b = op.b;
  const Shape image = joined({1, 1}, op.known_integers(1));
  b.check({DType::kInt64, image});
  const Shape tap_counts = op.known_integers(2);
  const SlidingWindow window = read_window(op, tap_counts, image);
  Shape padded = image;
  Dims starts(2, 0);
  for (const WindowAxis& axis : window.axes) {
    padded[starts.size()] += axis.pad_front + axis.pad_back;
    starts.push_back(axis.pad_front);
  }
  for (const Shape& extents : {padded, tap_counts}) b.check({DType::kInt64, extents});
  const Index taps = product(tap_counts);
  const Index blocks = product(window.outputs).pin();
  const Shape given = op.shape(0);
  if (given.size() != 3 || given[1] % taps != 0 || given[2] != blocks) {
    fail(ErrorCode::kInvalidInput, "expected {} blocks of {} elements a channel, got shape {}",
         blocks, taps, to_string(given));
  }
  // An element's place in the padded image is that of its block plus that of its tap.
  ValueId of_taps = b.integer(0);
  ValueId of_blocks = of_taps;
  const Shape strides = dense_strides(padded);
  for (std::size_t i = 0; i < window.axes.size(); ++i) {
    const WindowAxis& axis = window.axes[i];
    const auto spread = [&](ValueId places, const Dim& count, Index step) {
      const ValueId steps =
          multiply(b, count_up(b, count), b.integer(count > 1 ? step * strides[2 + i] : 0));
      return add(b, reshape(b, places, {product(b.dims(places)), 1}), steps);
    };
    of_taps = spread(of_taps, axis.taps, axis.dilation);
    of_blocks = spread(of_blocks, window.outputs[i], axis.stride);
  }
  const ValueId places = add(b, reshape(b, of_taps, {taps, 1}), reshape(b, of_blocks, {blocks}));
  const Index planes = given[0] * given[1] / taps;
  const ValueId columns = transpose(b, reshape(b, op.input(0), {planes, taps * blocks}), {1, 0});
  const ValueId blank = zeros(b, b.dtype(columns), {product(padded), planes});
  const ValueId sums =
      b.emit(Scatter(combining_row(kernels::BinaryKind::kAdd, b.dtype(columns))),
             {blank, reshape(b, places, {taps * blocks, 1}), columns}, b.type(blank));
  const auto with_planes = [&](const Shape& extents) {
    return with_extent(with_extent(extents, 0, given[0]), 1, given[1] / taps);
  };
  return {slice(b, reshape(b, transpose(b, sums, {1, 0}), with_planes(padded)), starts,
                Shape(image.size(), 1), with_planes(image))};
}

constexpr std::array kConvolutionRows{
    OpDef{"Col2Im", 3, lower_col_to_im, "dilations pads strides"},
    OpDef{"Conv", 3, lower_conv, "auto_pad dilations group kernel_shape pads strides"},
    OpDef{"ConvTranspose", 3, lower_conv_transpose,
          "auto_pad dilations group kernel_shape output_padding output_shape pads strides"}};

}  // namespace

ConvolutionGeometry read_convolution(const OpContext& op) {
  const Index groups = check_weights(op, false);
  return {groups, read_window(op, taps_of(op), op.dims(0))};
}

std::span<const OpDef> convolution_operators() { return kConvolutionRows; }

}  // namespace rondel::ops
