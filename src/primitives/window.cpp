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

Range WindowAxis::inputs_read(Index tap) const noexcept {
  return terms_within(pad_front - tap * dilation, spacing, input, {0, output});
}

Window sized_for(Window window, const Signature& node) {
  const Shape& from = node.in(0).shape;
  for (Index i = 1; i <= std::ssize(from) - 2; ++i) {
    window[2 - i].input = from.end()[-i];
    window[2 - i].output = node.out().shape.end()[-i];
  }
  return window;
}

AxisUse along_window(const Signature& node, int input, Index axis,
                     std::span<const WindowAxis> axes) {
  AxisUse use = along_first_input(node, input, axis, axis != 1);
  use.prefers_whole = true;
  if (!use.is_independent() || axis == 0) return use;
  use.kind = AxisUse::Kind::kWindowed;
  use.window = static_cast<const ir::WindowForm&>(axes.end()[axis - node.in(0).rank()]);
  return use;
}

}  // namespace rondel::ops
