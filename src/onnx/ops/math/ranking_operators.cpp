// Operators that order the elements along an axis.

#include <array>
#include <limits>

#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/count_up.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"
#include "primitives/ranking.h"

namespace rondel::ops {
namespace {

template <bool kLargest>
Values lower_arg_extreme(OpContext& op) {
  Builder& b = op.b;
  const Index axis = op.axis(0);
  const Dims shape = op.dims(0);
  const bool takes_last = op.flag("select_last_index");
  const ValueId x = takes_last ? reverse(b, op.input(0), axis) : op.input(0);
  ValueId best = position_of_extreme(b, x, axis, kLargest);
  if (takes_last) best = subtract(b, b.integer(shape[axis] - 1), best);
  return {op.flag("keepdims", true) ? best : reshape(b, best, without_axis(shape, axis))};
}

Values lower_top_k(OpContext& op) {
  const Index axis = op.axis(-1);
  if (op.opset() >= 10) (void)only_element(op.b, op.input(1));
  const Dim count = op.opset() < 10 ? op.required<Index>("k") : op.known_dims(1)[0];
  const ValueId positions =
      best_positions(op.b, op.input(0), axis, count, op.flag("largest", true));
  return {gather_elements(op.b, op.input(0), axis, positions), positions};
}

Values lower_hardmax(OpContext& op) {
  Builder& b = op.b;
  Dims shape = op.dims(0);
  Index axis = op.axis(op.opset() < 13 ? 1 : -1);
  if (op.opset() < 13) {  // A row was everything from the axis on.
    shape = {product(shape, 0, axis), product(shape, axis, op.rank(0))};
    axis = 1;
  }
  if (product(shape) == 0) return {op.floats(0)};
  const ValueId best = position_of_extreme(b, reshape(b, op.floats(0), shape), axis, true);
  const ValueId all =
      reshape(b, count_up(b, shape[axis]), with_extent(Shape(shape.size(), 1), axis, shape[axis]));
  // Narrow integers are compared with vectors on every processor.
  const DType type =
      shape[axis].fits(0, std::numeric_limits<std::int32_t>::max()) ? DType::kInt32 : DType::kInt64;
  const ValueId is_best = equal(b, cast(b, best, type), cast(b, all, type));
  return {reshape(b, cast(b, is_best, b.dtype(op.input(0))), op.dims(0))};
}

constexpr std::array kRankingRows{
    OpDef{"ArgMax", 1, lower_arg_extreme<true>, "axis keepdims select_last_index"},
    OpDef{"ArgMin", 1, lower_arg_extreme<false>, "axis keepdims select_last_index"},
    OpDef{"Hardmax", 1, lower_hardmax, "axis"},
    OpDef{"TopK", 2, lower_top_k, "axis largest sorted"},
};

}  // namespace

std::span<const OpDef> ranking_operators() { return kRankingRows; }

}  // namespace rondel::ops
