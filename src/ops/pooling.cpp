#include <array>
#include <limits>

#include "ops/cost.h"
#include "ops/op_table.h"
#include "ops/scalar_functions.h"
#include "ops/window.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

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
Values lower_pool(Site& op, const Window& window, float neutral, Finish finish) {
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
  return {op.b.emit(OpaquePrimitive(compile), {op.floats(0)},
                    {DType::kFloat32, windowed_shape(op, op.shape(0)[1], window)})};
}

Values lower_max_pool(Site& op) {
  return lower_pool<scalar::Max>(op, read_window(op, op.required<Shape>("kernel_shape")),
                                 -std::numeric_limits<float>::infinity(), [](Index, float*) {});
}

Values lower_average_pool(Site& op) {
  const Window window = read_window(op, op.required<Shape>("kernel_shape"));
  const auto counted = [with_pads = op.flag("count_include_pad")](const WindowAxis& axis,
                                                                  Index at) {
    return axis
        .taps_within(at, with_pads ? -axis.pad_front : 0,
                     axis.input + (with_pads ? axis.pad_back : 0))
        .size();
  };
  return lower_pool<scalar::Add>(op, window, 0, [=](Index row, float* sums) {
    const Index tap_rows = counted(window[0], row);
    for (Index i = 0; i < window[1].output; ++i)
      sums[i] /= static_cast<float>(tap_rows * counted(window[1], i));
  });
}

constexpr std::array kPoolingRows{
    OpDef{"AveragePool", 1, lower_average_pool,
          "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    OpDef{"MaxPool", 1, lower_max_pool,
          "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"}};

}  // namespace

std::span<const OpDef> pooling_operators() { return kPoolingRows; }

}  // namespace rondel::ops
