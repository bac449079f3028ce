#pragma once

#include "primitives/primitive.h"
#include "primitives/window.h"

namespace rondel::ops {

// Convolution with its vectors along the output's positions. Inputs: x of [images, channels, ...],
// weights of [filters, channels / groups, ...], and perhaps a bias of [filters].
//
// Each channel is staged as padded planes, one for each phase of the stride, so that a tap is a
// fixed offset from the output's position. The planes are then treated as flat, and the outputs
// that fall in the padding are dropped. Nothing is staged or dropped where nothing needs to be.
struct PlaneConvolution final : ActivatedPrimitive {
  PlaneConvolution(const Window& w, Index group_count) : window(w), groups(group_count) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] std::shared_ptr<ActivatedPrimitive> clone() const override {
    return std::make_shared<PlaneConvolution>(*this);
  }

  Window window;
  Index groups;
};

}  // namespace rondel::ops
