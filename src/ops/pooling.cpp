#include <array>
#include <limits>
#include <numeric>

#include "ops/arithmetic.h"
#include "ops/cost.h"
#include "ops/generators.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/op_table.h"
#include "ops/patches.h"
#include "ops/ranking.h"
#include "ops/reduction.h"
#include "ops/scalar_functions.h"
#include "ops/window.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

constexpr float kPoolInfinity = std::numeric_limits<float>::infinity();

// Combines every tap into one row of outputs. A tap at a time, so the inner loop has no bounds.
template <class Combine>
void pool_row(const float* plane, const Window& window, Index row, float neutral, float* to) {
  const auto& [down, across] = window;
  std::fill_n(to, across.output, neutral);
  const Range tap_rows = down.taps_within(row, 0, down.input);
  for (Index tap = 0; tap < across.taps; ++tap) {
    const Range inside = across.outputs_inside(tap);
    for (Index tap_row = tap_rows.begin; tap_row < tap_rows.end; ++tap_row) {
      const Index start =
          (row * down.stride + tap_row * down.dilation - down.pad_front) * across.input +
          tap * across.dilation - across.pad_front;
      for (Index i = inside.begin; i < inside.end; ++i) {
        to[i] = Combine{}(to[i], plane[start + i * across.stride]);
      }
    }
  }
}

// finish(row number, row) completes each row.
template <class Combine, class Finish>
Values pool_planes(Site& op, const Window& window, const Shape& shape, float neutral,
                   Finish finish) {
  const auto compile = [=](const Signature& node, const Target& /*target*/) {
    const Index planes = product(node.out().shape, 0, 2);
    const double step_ns = cost::map_ns(node.out().elements(), 24) *
                           static_cast<double>(window[0].taps * window[1].taps);
    const auto run = [=](const Call& call, Index step) {
      const int parts = cost::parts_for(step_ns, call.threads);
      sched::run_parts(parts, [&](int part) {
        const Range share = share_of(planes, part, parts);
        float* to = call.out<float>(0, step) + share.begin * window[0].output * window[1].output;
        for (Index plane = share.begin; plane < share.end; ++plane) {
          const float* from = call.in<float>(0, step) + plane * window[0].input * window[1].input;
          for (Index row = 0; row < window[0].output; ++row, to += window[1].output) {
            pool_row<Combine>(from, window, row, neutral, to);
            finish(row, to);
          }
        }
      });
    };
    return Kernel{.run = each_step(run), .step_ns = step_ns};
  };
  return {op.b.emit(OpaquePrimitive(compile), {op.floats(0)}, {DType::kFloat32, shape})};
}

struct Pool {
  explicit Pool(const Site& op)
      : axes(read_window(op, op.required<Shape>("kernel_shape"))),
        plane(plane_window(op, axes)),
        shape(windowed_shape(op, op.shape(0)[1], axes)) {}

  WindowAxes axes;
  std::optional<Window> plane;
  Shape shape;
  std::vector<bool> over_taps{false, false, true, false};  // For reducing patches.
};

// The flat position of each window's first maximum.
ValueId positions_of_maxima(Site& op, const Pool& pool) {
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
      position_of_extreme(b, patches(b, x, pool.axes, like(b, x, -kPoolInfinity)), 2, true);
  return reshape(b, gather_elements(b, patches(b, numbers, pool.axes, b.integer(-1)), 2, tap),
                 pool.shape);
}

Values lower_max_pool(Site& op) {
  Builder& b = op.b;
  const Pool pool(op);
  const ValueId x = op.input(0);
  Values results =
      pool.plane
          ? pool_planes<scalar::Max>(op, *pool.plane, pool.shape, -kPoolInfinity,
                                     [](Index, float*) {})
          : Values{reshape(
                b,
                reduce_max(b, patches(b, x, pool.axes, like(b, x, -kPoolInfinity)), pool.over_taps),
                pool.shape)};
  if (op.output_count() > 1) results.push_back(positions_of_maxima(op, pool));
  return results;
}

Values lower_average_pool(Site& op) {
  Builder& b = op.b;
  const Pool pool(op);
  const auto counted = [with_pads = op.flag("count_include_pad")](const WindowAxis& axis,
                                                                  Index at) {
    return axis
        .taps_within(at, with_pads ? -axis.pad_front : 0,
                     axis.input + (with_pads ? axis.pad_back : 0))
        .size();
  };
  if (pool.plane) {
    return pool_planes<scalar::Add>(
        op, *pool.plane, pool.shape, 0, [counted, window = *pool.plane](Index row, float* sums) {
          const Index tap_rows = counted(window[0], row);
          for (Index i = 0; i < window[1].output; ++i)
            sums[i] /= static_cast<float>(tap_rows * counted(window[1], i));
        });
  }
  const ValueId x = op.floats(0);
  ValueId y = reshape(b, reduce_sum(b, patches(b, x, pool.axes, like(b, x, 0)), pool.over_taps),
                      pool.shape);
  for (Index axis = 2; axis < op.rank(0); ++axis) {
    Tensor counts =
        b.allocate({DType::kInt64, with_extent(Shape(op.rank(0), 1), axis, pool.shape[axis])});
    for (Index at = 0; Index & count : counts.mutable_values<Index>())
      count = counted(pool.axes[axis - 2], at++);
    y = divide(b, y, cast(b, b.constant(counts), b.dtype(x)));
  }
  return {y};
}

Values lower_lp_pool(Site& op) {
  Builder& b = op.b;
  const Pool pool(op);
  const ValueId taken = patches(b, op.floats(0), pool.axes, like(b, op.floats(0), 0));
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
