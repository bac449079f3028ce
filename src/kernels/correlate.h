// Convolution as a product whose right-hand rows are shifted windows of the input, read in place.
#pragma once

#include "kernels/kernels.h"
#include "kernels/tiles.h"

namespace rondel::kernels {

template <class V>
class CorrelateKernel {
 public:
  static void run(const Correlation& c) noexcept {
    static constexpr TileTable<CorrelateKernel> kTiles;
    const Index most = kTiles.widest(c.filters);
    for (Index done = 0; done < c.positions;) {
      const Index left = (c.positions - done + V::kLanes - 1) / V::kLanes;
      Index vectors = left <= most ? left : (left < 2 * most ? (left + 1) / 2 : most);
      if (vectors * V::kLanes > c.positions) --vectors;
      // A last tile that would overrun moves back instead, and computes a few outputs again.
      const Index span = vectors * V::kLanes;
      const Index position = done + span <= c.positions ? done : c.positions - span;
      for (Index filter = 0; filter < c.filters; filter += kMaxHeight) {
        const Index filters = c.filters - filter < kMaxHeight ? c.filters - filter : kMaxHeight;
        kTiles.by_shape[filters][vectors](c, filter, position);
      }
      done = position + span;
    }
  }

 private:
  friend TileTable<CorrelateKernel>;
  using Vec = typename V::Vec;
  using Tile = void (*)(const Correlation&, Index filter, Index position) noexcept;
  static constexpr int kMaxHeight = 4;
  static constexpr int kMaxVectors = 8;

  static constexpr int width_for(int filters) {
    return filters == 1 ? kMaxVectors : V::kAccumulators / kMaxHeight;
  }

  template <int kFilters, int kVectors>
  static void tile(const Correlation& c, Index filter, Index position) noexcept {
    Vec sums[kFilters][kVectors];
#pragma GCC unroll 4
    for (int f = 0; f < kFilters; ++f) {
      const Vec bias = V::splat(c.bias != nullptr ? c.bias[(filter + f) * c.bias_stride] : 0.0F);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[f][v] = bias;
    }
    const Index taps = c.taps;
    const Index weight_stride = c.weight_stride;
    const float* weights = c.weights + filter * weight_stride;
    const float* x = c.x + position;
#pragma GCC unroll 2
    for (Index tap = 0; tap < taps; ++tap) {
      const float* window = x + c.offsets[tap];
      Vec inputs[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) inputs[v] = V::load(window + v * V::kLanes);
#pragma GCC unroll 4
      for (int f = 0; f < kFilters; ++f) {
        const Vec weight = V::splat(weights[f * weight_stride + tap]);
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) sums[f][v] = V::mul_add(weight, inputs[v], sums[f][v]);
      }
    }
    const Index stride = c.y.stride;
    float* y = c.y.data + filter * stride + position;
#pragma GCC unroll 4
    for (int f = 0; f < kFilters; ++f) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) V::store(y + f * stride + v * V::kLanes, sums[f][v]);
    }
  }
};

}  // namespace rondel::kernels
