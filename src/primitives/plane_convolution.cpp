#include "primitives/plane_convolution.h"

#include <utility>

#include "primitives/convolution_kernels.h"

namespace rondel::ops {

Kernel PlaneConvolution::compile(const Signature& node, const Target& target) const {
  ConvolutionShape shape{.window = sized_for(window, node),
                         .images = node.in(0).shape[0],
                         .groups = groups,
                         .channels = node.in(1).shape[1],
                         .filters = node.in(1).shape[0] / groups,
                         .has_bias = node.inputs() > 2,
                         .activation = activation,
                         .pools = pools};
  for (WindowAxis& axis : shape.window) axis.output *= pools ? 2 : 1;
  if (auto kernel = winograd_convolution(shape, node, target)) return std::move(*kernel);
  if (auto kernel = depthwise_convolution(shape, target)) return std::move(*kernel);
  return direct_convolution(shape, node, target);
}

}  // namespace rondel::ops
