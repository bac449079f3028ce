#pragma once

#include "onnx/ops/nn/window_attributes.h"

namespace rondel::ops {

struct ConvolutionGeometry {
  Index groups;
  SlidingWindow window;
};

// From a Conv's attributes and the shapes of its first two inputs. Throws Error unless they fit.
[[nodiscard]] ConvolutionGeometry read_convolution(const OpContext& op);

}  // namespace rondel::ops
