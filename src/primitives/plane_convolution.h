#pragma once

#include "primitives/primitive.h"
#include "primitives/window.h"

namespace rondel::ops {

// Convolution of float32 on one or two axes. Inputs: x of [images, channels, ...], weights of
// [filters, channels / groups, ...], and perhaps a bias of [filters].
struct PlaneConvolution final : ActivatedPrimitive {
  PlaneConvolution(const Window& w, Index group_count) : window(w), groups(group_count) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    return pools && axis > 0 ? AxisUse{} : along_window(node, input, axis, window);
  }
  [[nodiscard]] std::shared_ptr<ActivatedPrimitive> clone() const override {
    return std::make_shared<PlaneConvolution>(*this);
  }

  Window window;
  Index groups;
  bool pools = false;  // After the activation, only the maximum of each whole 2x2 is kept.
};

}  // namespace rondel::ops
