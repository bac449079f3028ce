#include "primitives/staged_axis.h"

#include <algorithm>
#include <map>
#include <span>

namespace rondel::ops {

StagedAxis::StagedAxis(const WindowAxis& axis)
    : window(axis),
      positions(ceil_div(axis.output, axis.spacing)),
      output_phases(std::min(axis.spacing, axis.output)) {
  taps.reserve(axis.taps);
  for (Index number = 0; number < axis.taps; ++number) {
    const Index offset = number * axis.dilation - axis.pad_front;
    const Index phase = (axis.spacing - offset % axis.spacing) % axis.spacing;
    if (phase < output_phases) taps.push_back({phase, number, 0, (phase + offset) / axis.spacing});
  }
  const Index lowest = taps.empty() ? 0 : taps[0].shift;
  std::map<Index, Index> phase_of_remainder;
  for (Tap& tap : taps) {
    const Index reach = tap.shift - lowest;
    const auto [entry, added] = phase_of_remainder.try_emplace(reach % axis.stride, input_phases());
    if (added) starts.push_back(lowest + entry->first);
    tap.input_phase = entry->second;
    halo = tap.shift = reach / axis.stride;
  }
  if (axis.spacing > 1) std::ranges::stable_sort(taps, {}, &Tap::output_phase);

  const std::span<const Tap> all = taps;
  for (Index phase = 0, first = 0; phase < output_phases; ++phase) {
    Index count = 0;
    while (first + count < std::ssize(taps) && taps[first + count].output_phase == phase) ++count;
    if (phase > 0 && std::ranges::equal(all.subspan(groups.back().first_tap, groups.back().taps),
                                        all.subspan(first, count), {}, &Tap::shift, &Tap::shift)) {
      ++groups.back().phases.end;
    } else {
      groups.push_back({{phase, phase + 1}, first, count});
    }
    first += count;
  }
}

void StagedAxis::cut(Index length, Index unit) {
  const Index count = std::max<Index>(1, positions / round_up(length, unit));
  shortest = positions;
  for (Index i = 0; i < count; ++i) {
    const Range tile = tiles.emplace_back(share_of(positions, i, count, unit));
    shortest = std::min(shortest, tile.size());
    longest = std::max(longest, tile.size());
    for (const Index start : starts) {
      const Index first = start + tile.begin * window.stride;
      const Index to = ceil_div(std::max<Index>(0, -first), window.stride);
      const Index from = first + to * window.stride;
      const Index inputs =
          std::min(ceil_div(std::max<Index>(0, window.input - from), window.stride),
                   tile.size() + halo - to);
      copies.push_back(inputs > 0 ? Copy{from, to, inputs} : Copy{0, 0, 0});
    }
  }
}

bool StagedAxis::is_in_place() const noexcept {
  return window.stride == 1 && input_phases() == 1 && starts[0] == 0 &&
         positions + halo <= window.input;
}

}  // namespace rondel::ops
