#include "primitives/plane_pool.h"

#include <algorithm>
#include <vector>

#include "primitives/convolution_kernels.h"
#include "primitives/cost.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// For each output, and then for the lanes of the last vector. Only those at the ends differ.
std::vector<float> tap_counts(const WindowAxis& axis, bool with_padding, Index lanes) {
  std::vector<float> counts(round_up(axis.output, lanes), static_cast<float>(axis.taps));
  const auto is_cut = [&](Index at) {
    const Index count = counted_taps(axis, at, with_padding);
    counts[at] = static_cast<float>(count);
    return count < axis.taps;
  };
  Index first = 0;
  while (first < axis.output && is_cut(first)) ++first;
  Index last = axis.output - 1;
  while (last > first && is_cut(last)) --last;
  return counts;
}

}  // namespace

Index counted_taps(const WindowAxis& axis, Index at, bool with_padding) noexcept {
  return axis
      .taps_within(at, with_padding ? -axis.pad_front : 0,
                   axis.input + (with_padding ? axis.pad_back : 0))
      .size();
}

Kernel PlanePool::compile(const Signature& node, const Target& target) const {
  constexpr Index kBandFloats = 2048;
  const auto [down, across] = sized_for(window, node);
  const Index lanes = target.kernels.lanes;
  const Index planes = product(node.out().shape, 0, 2);
  kernels::Pooling form{.down = sliding(down), .across = sliding(across)};
  form.pitch = pooling_pitch(form.across, lanes);
  form.band = std::max<Index>(1, std::min(kBandFloats / form.pitch, planes * down.output));
  std::vector<float> row_counts;
  std::vector<float> column_counts;
  if (kind != Kind::kMax) {
    row_counts = tap_counts(down, kind == Kind::kAverageWithPadding, 1);
    column_counts = tap_counts(across, kind == Kind::kAverageWithPadding, lanes);
  }
  const double step_ns = cost::map_ns(planes * down.output * (across.input + 64), 2) *
                         static_cast<double>(down.taps + across.taps);
  const int max_parts = cost::parts_for(step_ns, std::min<Index>(target.threads, planes));
  const Index thread_floats = round_up((form.band + 1) * form.pitch, 16);
  const auto run = [=, row_counts = std::move(row_counts), column_counts = std::move(column_counts),
                    pool = target.kernels.pool](const Call& call, Index step) {
    const int parts = std::min(call.threads, max_parts);
    sched::run_parts(parts, [&](int part) {
      const Range share = share_of(planes, part, parts);
      kernels::Pooling own = form;
      own.x = call.in<float>(0, step) + share.begin * form.down.input * form.across.input;
      own.y = call.out<float>(0, step) + share.begin * form.down.output * form.across.output;
      own.planes = share.size();
      own.row_counts = row_counts.empty() ? nullptr : row_counts.data();
      own.column_counts = row_counts.empty() ? nullptr : column_counts.data();
      own.scratch = call.scratch_floats() + part * thread_floats;
      pool(own);
    });
  };
  return {.run = each_step(run),
          .scratch_bytes = max_parts * thread_floats * kFloatBytes,
          .step_ns = step_ns};
}

}  // namespace rondel::ops
