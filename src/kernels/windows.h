// The arguments of the kernels that slide a window over planes.
#pragma once

#include "kernels/kernels.h"

namespace rondel::kernels {

// Tap t of output o reads input o·stride + t·dilation - pad_front.
struct SlidingAxis {
  Index input = 1;
  Index output = 1;
  Index taps = 1;
  Index stride = 1;
  Index dilation = 1;
  Index pad_front = 0;
};

// The maximum or the average of each window, over dense planes.
struct Pooling {
  const float* x = nullptr;
  float* y = nullptr;
  Index planes = 0;
  SlidingAxis down{};
  SlidingAxis across{};
  // Null for a maximum. An average divides by the product of its row's entry and its column's.
  const float* row_counts = nullptr;
  const float* column_counts = nullptr;
  // Room for `band` padded rows and one more, each of `pitch` floats. See pooling_pitch().
  float* scratch = nullptr;
  Index band = 1;
  Index pitch = 0;
};

// The floats that a padded row takes, with what its last vectors read past its end.
[[nodiscard]] constexpr Index pooling_pitch(const SlidingAxis& across, Index lanes) noexcept {
  const Index reach = across.output * across.stride + across.taps * across.dilation;
  const Index padded = across.pad_front + across.input;
  return round_up((reach > padded ? reach : padded) + 2 * lanes, lanes);
}

// The convolution of one plane with one filter, read in place. Downwards it has 3 or 5 taps, a
// stride of 1 or 2 and no dilation. Across, its stride is 1.
struct Depthwise {
  const float* x = nullptr;
  const float* weights = nullptr;
  float bias = 0;
  float* y = nullptr;
  SlidingAxis down{};
  SlidingAxis across{};
};

// Winograd's F(4x4, 3x3) makes a tile of 4x4 outputs from 36 products where the definition takes
// 144. It interpolates at 0, ±kNear, ±kFar and infinity, which rounds several times less than the
// usual ±1 and ±2.
namespace winograd {
inline constexpr Index kTile = 4;
inline constexpr Index kPoints = 6;
inline constexpr Index kProducts = kPoints * kPoints;
inline constexpr float kNear = 0.625F;
inline constexpr float kFar = 1.5F;
}  // namespace winograd

// Tiles that stand side by side in some planes, and their transforms. Element e of tile t and plane
// p is at e·element_stride + t·tile_stride + p, with the planes padded to whole vectors.
struct WinogradTiles {
  Index planes = 0;
  Index height = 0;
  Index width = 0;
  Index top = 0;  // Where the first tile starts, which may be in the padding.
  Index left = 0;
  Index count = 0;
  float* transformed = nullptr;
  Index element_stride = 0;
  Index tile_stride = 0;
};

// What is done to the outputs of a convolution before they are stored.
struct Epilogue {
  const float* bias = nullptr;  // May be null.
  Unary activation{};
  bool pools = false;  // Keeps the maximum of each 2x2, so a tile covers 2x2 of the planes.
};

}  // namespace rondel::kernels
