// The geometry that convolution and pooling share.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "primitives/checks.h"

namespace rondel::ops {

// Along one axis, tap t of output o reads position o·stride + t·dilation - pad_front of an input
// whose elements are `spacing` apart, with zeros between. Spacing is above 1 only when transposed.
struct WindowAxis {
  Index input = 1;
  Index output = 1;
  Index taps = 1;
  Index stride = 1;
  Index dilation = 1;
  Index spacing = 1;
  Index pad_front = 0;
  Index pad_back = 0;

  [[nodiscard]] Index span() const noexcept { return (taps - 1) * dilation + 1; }
  // The outputs whose tap t falls within the input, when spacing is 1.
  [[nodiscard]] Range outputs_inside(Index tap) const noexcept;
  // The taps of output `at` that fall in [low, high) of the input, likewise.
  [[nodiscard]] Range taps_within(Index at, Index low, Index high) const noexcept;
};

// Height, then width. A one-dimensional window has height 1.
using Window = std::array<WindowAxis, 2>;

// One for each spatial axis.
using WindowAxes = std::vector<WindowAxis>;

}  // namespace rondel::ops
