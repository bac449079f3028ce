// The algorithms that PlaneConvolution chooses among. The choice rests on the shape of one image,
// so neither the batch nor the threads change a result.
#pragma once

#include <optional>

#include "kernels/windows.h"
#include "primitives/primitive.h"
#include "primitives/window.h"

namespace rondel::ops {

struct ConvolutionShape {
  Window window;  // Before any pooling.
  Index images = 0;
  Index groups = 1;
  Index channels = 0;  // Of one group, as are the filters.
  Index filters = 0;
  bool has_bias = false;
  kernels::Unary activation;
  bool pools = false;  // Only the maximum of each 2x2 is kept. Both outputs are then even.

  [[nodiscard]] Index input_floats() const noexcept { return window[0].input * window[1].input; }
  [[nodiscard]] Index result_extent(int axis) const noexcept {
    return pools ? window[axis].output / 2 : window[axis].output;
  }
  [[nodiscard]] Index result_floats() const noexcept { return result_extent(0) * result_extent(1); }
};

// Serves every shape.
[[nodiscard]] Kernel direct_convolution(const ConvolutionShape& shape, const Signature& node,
                                        const Target& target);
// These are empty unless they apply and are faster.
[[nodiscard]] std::optional<Kernel> depthwise_convolution(const ConvolutionShape& shape,
                                                          const Target& target);
[[nodiscard]] std::optional<Kernel> winograd_convolution(const ConvolutionShape& shape,
                                                         const Signature& node,
                                                         const Target& target);

// The axis must have a spacing of 1.
[[nodiscard]] inline kernels::SlidingAxis sliding(const WindowAxis& axis) noexcept {
  return {axis.input, axis.output, axis.taps, axis.stride, axis.dilation, axis.pad_front};
}

}  // namespace rondel::ops
