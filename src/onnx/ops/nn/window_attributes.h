// Reading the window of a convolution or a pool from its node.
#pragma once

#include "onnx/ops/op_context.h"
#include "primitives/window.h"

namespace rondel::ops {

// The `input` and `output` of the axes are only those of the present call.
struct SlidingWindow {
  WindowAxes axes;
  Dims outputs;
};

// Empty unless the plane kernels apply: to float32, on one or two axes, with no gradient.
[[nodiscard]] std::optional<Window> plane_window(const OpContext& op, const WindowAxes& axes);

// From the node's attributes and an input's shape. Throws Error if they do not fit.
[[nodiscard]] SlidingWindow read_window(const OpContext& op, const Shape& taps, const Dims& shape);
// For ConvTranspose: the window of the ordinary convolution, with flipped weights, that equals it.
[[nodiscard]] SlidingWindow read_transposed_window(const OpContext& op, const Shape& taps);

[[nodiscard]] Dims windowed_shape(const OpContext& op, const Dim& channels,
                                  const SlidingWindow& window);

}  // namespace rondel::ops
