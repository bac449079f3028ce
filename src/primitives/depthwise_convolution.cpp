// Convolution in which each channel has one filter of its own.
#include <algorithm>

#include "primitives/convolution_kernels.h"
#include "primitives/cost.h"
#include "sched/gang.h"

namespace rondel::ops {

std::optional<Kernel> depthwise_convolution(const ConvolutionShape& shape, const Target& target) {
  const auto& [down, across] = shape.window;
  const kernels::Kernels& table = target.kernels;
  // A very narrow or flat plane would leave lanes idle, which the direct kernel fills from the next
  // row.
  const bool applies = shape.channels == 1 && shape.filters == 1 && !shape.pools &&
                       (down.taps == 3 || down.taps == 5) && down.stride <= 2 &&
                       down.dilation == 1 && down.spacing * across.spacing * across.stride == 1 &&
                       down.output > 1 &&
                       across.output >= (down.output > 2 ? table.lanes / 4 : 2 * table.lanes);
  if (!applies) return std::nullopt;
  const Index planes = shape.images * shape.groups;
  const Index taps = down.taps * across.taps;
  const double step_ns = 1.5 * cost::multiply_add_ns(planes * shape.result_floats(), table.lanes) *
                         static_cast<double>(taps + 4);
  const auto run = [=, &table](const Call& call, Index step) {
    const int parts = cost::parts_for(step_ns, std::min<Index>(call.threads, planes));
    sched::run_parts(parts, [&](int part) {
      const Range share = share_of(planes, part, parts);
      for (Index plane = share.begin; plane < share.end; ++plane) {
        const Index filter = plane % shape.groups;
        float* y = call.out<float>(0, step) + plane * shape.result_floats();
        table.depthwise({call.in<float>(0, step) + plane * shape.input_floats(),
                         call.in<float>(1, step) + filter * taps,
                         shape.has_bias ? call.in<float>(2, step)[filter] : 0, y,
                         sliding(shape.window[0]), sliding(shape.window[1])});
        if (shape.activation.kind != kernels::UnaryKind::kIdentity)
          table.unary(shape.activation, {y, 0}, {y, 0}, 1, shape.result_floats());
      }
    });
  };
  return Kernel{.run = each_step(run), .step_ns = step_ns, .max_parts = planes};
}

}  // namespace rondel::ops
