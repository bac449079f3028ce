// The geometry that convolution and pooling share.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "primitives/checks.h"

namespace rondel::ops {

// A window on an input of some length.
struct WindowAxis : ir::WindowForm {
  Index input = 1;
  Index output = 1;

  // The outputs whose tap t falls within the input, when spacing is 1.
  [[nodiscard]] Range outputs_inside(Index tap) const noexcept;
  // The inputs that tap t reads for some output, when the stride is 1.
  [[nodiscard]] Range inputs_read(Index tap) const noexcept;
  // The taps of output `at` that fall in [low, high) of the input, when spacing is 1.
  [[nodiscard]] Range taps_within(Index at, Index low, Index high) const noexcept;
};

// Height, then width. A one-dimensional window has height 1.
using Window = std::array<WindowAxis, 2>;

// One for each spatial axis.
using WindowAxes = std::vector<WindowAxis>;

// The window with the extents that a node's first input and its output have.
[[nodiscard]] Window sized_for(Window window, const Signature& node);
// along() for a window over the axes of its first input that follow the images and the channels.
[[nodiscard]] AxisUse along_window(const Signature& node, int input, Index axis,
                                   std::span<const WindowAxis> axes);

}  // namespace rondel::ops
