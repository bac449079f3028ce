#pragma once

#include <cstdint>

#include "primitives/builder.h"

namespace rondel::ops {

struct GridSampling {
  enum class Mode : std::uint8_t { kLinear, kNearest, kCubic };
  enum class Padding : std::uint8_t { kZeros, kBorder, kReflection };

  Mode mode = Mode::kLinear;
  Padding padding = Padding::kZeros;
  bool aligns_corners = false;  // -1 and 1 are the centres of the outer cells, not their far edges.
};

// Reads x of [images, channels, ...] at the places in `grid`, which is [images, ..., axes] with the
// last axis's coordinate first. Both are of one float type. Throws Error unless the shapes fit.
ValueId grid_sample(Builder& b, ValueId x, ValueId grid, const GridSampling& sampling);

}  // namespace rondel::ops
