// Reading the window of a convolution or a pool from its node.
#pragma once

#include "onnx/ops/op_context.h"
#include "primitives/window.h"

namespace rondel::ops {

// Empty unless the plane kernels apply: to float32, on one or two axes, with no gradient.
[[nodiscard]] std::optional<Window> plane_window(const OpContext& op, const WindowAxes& axes);

// From the node's attributes and the shape of its first input. Throws Error if they do not fit.
[[nodiscard]] WindowAxes read_window(const OpContext& op, const Shape& taps);

// The same for an input of another shape.
[[nodiscard]] WindowAxes read_window(const OpContext& op, const Shape& taps, const Shape& shape);

// For ConvTranspose: the window of the ordinary convolution, with flipped weights, that equals it.
[[nodiscard]] WindowAxes read_transposed_window(const OpContext& op, const Shape& taps);

[[nodiscard]] Shape windowed_shape(const OpContext& op, Index channels, const WindowAxes& axes);

}  // namespace rondel::ops
