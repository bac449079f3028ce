// Operators that order the elements along an axis. Of equal ones the first wins, and NaN beats all.
#include "ops/ranking.h"

#include <array>
#include <cmath>
#include <numeric>

#include "ops/arithmetic.h"
#include "ops/cast.h"
#include "ops/cost.h"
#include "ops/generators.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/op_table.h"
#include "ops/plain.h"

namespace rondel::ops {
namespace {

template <class T>
Index best_of(const T* row, Index length, bool largest) {
  Index best = 0;
  T top = row[0];
  for (Index i = 1; i < length && !std::isnan(top); ++i) {
    if (largest ? row[i] <= top : row[i] >= top) continue;
    best = i;
    top = row[i];
  }
  return best;
}

// Writes the positions of the best `count`, best first. `order` has room for the whole row.
template <class T>
void rank_row(const std::byte* bytes, Index length, bool largest, Index count, Index* order,
              Index* to) {
  const auto* row = reinterpret_cast<const T*>(bytes);
  if (count == 1) {
    *to = best_of(row, length, largest);
    return;
  }
  std::iota(order, order + length, 0);
  std::partial_sort(order, order + count, order + length, [&](Index i, Index j) {
    if (std::isnan(row[i]) != std::isnan(row[j])) return std::isnan(row[i]);
    if (row[i] < row[j] || row[j] < row[i]) return (row[j] < row[i]) == largest;
    return i < j;
  });
  std::copy_n(order, count, to);
}

ValueId best_positions(Builder& b, ValueId x, Index axis, Index count, bool largest) {
  const Index last = b.rank(x) - 1;
  const Index length = b.shape(x)[axis];
  if (count < 0 || count > length) {
    fail(ErrorCode::kInvalidInput, "cannot take {} elements from axis {} of shape {}", count, axis,
         to_string(b.shape(x)));
  }
  const ValueId rows = move_axis(b, cast(b, x, roomy_type(b.dtype(x))), axis, last);
  const TensorType type = b.type(rows);
  const auto run = [=, rank = visit_roomy(type.dtype, []<class T>(T) { return &rank_row<T>; }),
                    row_count = product(type.shape, 0, last),
                    row_bytes = length * type.element_bytes()](const Call& call, Index step) {
    for (Index row = 0; row < row_count; ++row) {
      rank(call.in<std::byte>(0, step) + row * row_bytes, length, largest, count,
           reinterpret_cast<Index*>(call.scratch), call.out<Index>(0, step) + row * count);
    }
  };
  const OpaquePrimitive ranking =
      plain_primitive(run, cost::map_ns(type.elements(), count > 1 ? 400 : 32),
                      count > 1 ? length * Index{sizeof(Index)} : 0);
  return move_axis(b,
                   b.emit(ranking, {rows}, {DType::kInt64, with_extent(type.shape, last, count)}),
                   last, axis);
}

template <bool kLargest>
Values lower_arg_extreme(Site& op) {
  Builder& b = op.b;
  const Index axis = op.axis(0);
  const Shape shape = op.shape(0);
  const bool takes_last = op.flag("select_last_index");
  const ValueId x = takes_last ? reverse(b, op.input(0), axis) : op.input(0);
  ValueId best = position_of_extreme(b, x, axis, kLargest);
  if (takes_last) best = subtract(b, b.integer(shape[axis] - 1), best);
  return {op.flag("keepdims", true) ? best : reshape(b, best, without_axis(shape, axis))};
}

Values lower_top_k(Site& op) {
  const Index axis = op.axis(-1);
  const Index count = op.opset() < 10 ? op.required<Index>("k") : op.known_integer(1);
  const ValueId positions =
      best_positions(op.b, op.input(0), axis, count, op.flag("largest", true));
  return {gather_elements(op.b, op.input(0), axis, positions), positions};
}

Values lower_hardmax(Site& op) {
  Builder& b = op.b;
  Shape shape = op.shape(0);
  Index axis = op.axis(op.opset() < 13 ? 1 : -1);
  if (op.opset() < 13) {  // A row was everything from the axis on.
    shape = {product(shape, 0, axis), product(shape, axis, op.rank(0))};
    axis = 1;
  }
  if (product(shape) == 0) return {op.floats(0)};
  const ValueId best = position_of_extreme(b, reshape(b, op.floats(0), shape), axis, true);
  const ValueId all =
      reshape(b, count_up(b, shape[axis]), with_extent(Shape(shape.size(), 1), axis, shape[axis]));
  return {reshape(b, cast(b, equal(b, best, all), b.dtype(op.input(0))), op.shape(0))};
}

constexpr std::array kRankingRows{
    OpDef{"ArgMax", 1, lower_arg_extreme<true>, "axis keepdims select_last_index"},
    OpDef{"ArgMin", 1, lower_arg_extreme<false>, "axis keepdims select_last_index"},
    OpDef{"Hardmax", 1, lower_hardmax, "axis"},
    OpDef{"TopK", 2, lower_top_k, "axis largest sorted"},
};

}  // namespace

ValueId position_of_extreme(Builder& b, ValueId x, Index axis, bool largest) {
  return best_positions(b, x, axis, 1, largest);
}

std::span<const OpDef> ranking_operators() { return kRankingRows; }

}  // namespace rondel::ops
