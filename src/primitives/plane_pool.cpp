#include "primitives/plane_pool.h"

#include <algorithm>
#include <limits>

#include "primitives/cost.h"
#include "primitives/scalar_functions.h"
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
Kernel pool_planes(const Signature& node, const Window& window, float neutral, Finish finish) {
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
}

}  // namespace

Index counted_taps(const WindowAxis& axis, Index at, bool with_padding) noexcept {
  return axis
      .taps_within(at, with_padding ? -axis.pad_front : 0,
                   axis.input + (with_padding ? axis.pad_back : 0))
      .size();
}

Kernel PlanePool::compile(const Signature& node, const Target& /*target*/) const {
  const Window own = window;
  if (kind == Kind::kMax) {
    return pool_planes<scalar::Max>(node, own, -std::numeric_limits<float>::infinity(),
                                    [](Index, float*) {});
  }
  const auto divide = [own, with_padding = kind == Kind::kAverageWithPadding](Index row,
                                                                              float* sums) {
    const Index tap_rows = counted_taps(own[0], row, with_padding);
    for (Index i = 0; i < own[1].output; ++i)
      sums[i] /= static_cast<float>(tap_rows * counted_taps(own[1], i, with_padding));
  };
  return pool_planes<scalar::Add>(node, own, 0, divide);
}

}  // namespace rondel::ops
