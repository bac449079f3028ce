#include "primitives/window.h"

#include <algorithm>

namespace rondel::ops {
namespace {

// Which of the `count` terms first, first + step and so on lie within `bounds`.
Range terms_within(Index first, Index step, Index count, Range bounds) {
  const auto terms_below = [&](Index limit) {
    return std::min(count, ceil_div(std::max<Index>(0, limit - first), step));
  };
  return {terms_below(bounds.begin), terms_below(bounds.end)};
}

}  // namespace

Range WindowAxis::outputs_inside(Index tap) const noexcept {
  return terms_within(tap * dilation - pad_front, stride, output, {0, input});
}

Range WindowAxis::taps_within(Index at, Index low, Index high) const noexcept {
  return terms_within(at * stride - pad_front, dilation, taps, {low, high});
}

}  // namespace rondel::ops
