#include <array>
#include <limits>
#include <numeric>

#include "onnx/ops/nn/window_attributes.h"
#include "onnx/ops/op_table.h"
#include "onnx/ops/quantised/quantised.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/count_up.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"
#include "primitives/patches.h"
#include "primitives/plane_pool.h"
#include "primitives/ranking.h"
#include "primitives/reduction.h"

namespace rondel::ops {
namespace {

constexpr float kPoolInfinity = std::numeric_limits<float>::infinity();

struct Pool {
  explicit Pool(const OpContext& op)
      : window(read_window(op, op.required<Shape>("kernel_shape"), op.dims(0))),
        shape(windowed_shape(op, op.dims(0)[1], window)) {
    for (WindowAxis& axis : window.axes) axis.pads_with_zeros = false;
    plane = plane_window(op, window.axes);
  }

  [[nodiscard]] ValueId patches_of(Builder& b, ValueId x, ValueId padding) const {
    return patches(b, x, window.axes, window.outputs, padding);
  }

  SlidingWindow window;
  Dims shape;
  std::optional<Window> plane;
  std::vector<bool> over_taps{false, false, true, false};  // For reducing patches.
};

Values pool_as_planes(OpContext& op, const Pool& pool, PlanePool::Kind kind) {
  return {op.b.emit(PlanePool(pool.plane.value(), kind), {op.floats(0)},
                    {DType::kFloat32, pool.shape})};
}

// The flat position of each window's first maximum.
ValueId positions_of_maxima(OpContext& op, const Pool& pool) {
  Builder& b = op.b;
  Shape order(op.rank(0));
  std::iota(order.begin(), order.end(), 0);
  Shape stored = op.shape(0);
  if (op.flag("storage_order")) {
    std::reverse(order.begin() + 2, order.end());
    std::reverse(stored.begin() + 2, stored.end());
  }
  const ValueId numbers = transpose(b, reshape(b, count_up(b, product(stored)), stored), order);
  const ValueId x =
      cast(b, op.input(0), DType::kFloat64);  // In which the padding is below any integer.
  const ValueId tap =
      position_of_extreme(b, pool.patches_of(b, x, like(b, x, -kPoolInfinity)), 2, true);
  return reshape(b, gather_elements(b, pool.patches_of(b, numbers, b.integer(-1)), 2, tap),
                 pool.shape);
}

Values lower_max_pool(OpContext& op) {
  Builder& b = op.b;
  if (const DType dtype = b.dtype(op.input(0)); is_8_bit(dtype) && op.output_count() == 1) {
    const ValueId y =
        lower_as(op, "MaxPool", {dequantise(b, {op.input(0)})});  // On the plane kernels.
    return {quantise(b, y, b.scalar(1), kAbsent, dtype)};
  }
  const Pool pool(op);
  const ValueId x = op.input(0);
  Values results =
      pool.plane
          ? pool_as_planes(op, pool, PlanePool::Kind::kMax)
          : Values{reshape(
                b, reduce_max(b, pool.patches_of(b, x, like(b, x, -kPoolInfinity)), pool.over_taps),
                pool.shape)};
  if (op.output_count() > 1) results.push_back(positions_of_maxima(op, pool));
  return results;
}

Values lower_average_pool(OpContext& op) {
  Builder& b = op.b;
  const Pool pool(op);
  const bool with_padding = op.flag("count_include_pad");
  if (pool.plane) {
    return pool_as_planes(
        op, pool, with_padding ? PlanePool::Kind::kAverageWithPadding : PlanePool::Kind::kAverage);
  }
  const ValueId x = op.floats(0);
  ValueId y =
      reshape(b, reduce_sum(b, pool.patches_of(b, x, like(b, x, 0)), pool.over_taps), pool.shape);
  for (Index axis = 2; axis < op.rank(0); ++axis) {
    const WindowAxis& own = pool.window.axes[axis - 2];
    if (own.pad_front + own.pad_back == 0 && !op.flag("ceil_mode")) {
      y = divide(b, y, like(b, y, static_cast<double>(own.taps)));
      continue;
    }
    (void)op.dims(0)[axis].pin();
    Tensor counts =
        b.allocate({DType::kInt64, with_extent(Shape(op.rank(0), 1), axis, own.output)});
    for (Index at = 0; Index & count : counts.mutable_values<Index>())
      count = counted_taps(own, at++, with_padding);
    y = divide(b, y, cast(b, b.constant(counts), b.dtype(x)));
  }
  return {y};
}

Values lower_lp_pool(OpContext& op) {
  Builder& b = op.b;
  const Pool pool(op);
  const ValueId taken = pool.patches_of(b, op.floats(0), like(b, op.floats(0), 0));
  return {reshape(b, lp_norm(b, taken, pool.over_taps, op.get<Index>("p", 2)), pool.shape)};
}

constexpr std::array kPoolingRows{
    OpDef{"AveragePool", 1, lower_average_pool,
          "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    OpDef{"LpPool", 1, lower_lp_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    OpDef{"MaxPool", 1, lower_max_pool,
          "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"}};

}  // namespace

std::span<const OpDef> pooling_operators() { return kPoolingRows; }

}  // namespace rondel::ops
