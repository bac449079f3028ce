// Convolution of one plane. With no other filters to share a load, a tile takes several rows of the
// output, which read the same rows of the input.
#pragma once

#include "kernels/windows.h"

namespace rondel::kernels {

template <class V>
class DepthwiseKernel {
 public:
  static void run(const Depthwise& d) noexcept {
    if (d.down.taps == 3) return d.down.stride == 1 ? plane<3, 1>(d) : plane<3, 2>(d);
    return d.down.stride == 1 ? plane<5, 1>(d) : plane<5, 2>(d);
  }

 private:
  using Vec = typename V::Vec;
  static constexpr Index kLanes = V::kLanes;

  // Except on a narrow plane, a tile has eight sums, which hides the latency of their additions.
  template <int kTaps, int kStride>
  static void plane(const Depthwise& d) noexcept {
    Index row = 0;
    for (; d.across.output <= kLanes && row < d.down.output; row += 4)
      tile<kTaps, kStride, 4, 1, true>(d, row, 0);
    for (; row + 2 < d.down.output; row += 4) band<kTaps, kStride, 4, 2>(d, row);
    if (row < d.down.output) band<kTaps, kStride, 2, 4>(d, row);
  }

  template <int kTaps, int kStride, int kRows, int kVectors>
  [[gnu::noinline]] static void band(const Depthwise& d, Index row) noexcept {
    constexpr Index kWidth = kVectors * kLanes;
    const Index reach = (d.across.taps - 1) * d.across.dilation + kWidth;
    for (Index column = 0; column < d.across.output; column += kWidth) {
      const Index left = column - d.across.pad_front;
      if (left >= 0 && left + reach <= d.across.input) {
        tile<kTaps, kStride, kRows, kVectors, false>(d, row, column);
      } else {
        tile<kTaps, kStride, kRows, kVectors, true>(d, row, column);
      }
    }
  }

  template <int kTaps, int kStride, int kRows, int kVectors, bool kIsAtEdge>
  [[gnu::always_inline]] static void tile(const Depthwise& d, Index row, Index column) noexcept {
    Vec sums[kRows][kVectors];
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = V::splat(d.bias);
    const Index width = d.across.input;
    const Index top = row * kStride - d.down.pad_front;
    for (Index tap = 0; tap < d.across.taps; ++tap) {
      const Index left = column + tap * d.across.dilation - d.across.pad_front;
      Vec weights[kTaps];
#pragma GCC unroll 5
      for (int k = 0; k < kTaps; ++k) weights[k] = V::splat(d.weights[k * d.across.taps + tap]);
      typename V::Lanes inside[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        inside[v] = V::lanes_between(-left - v * kLanes, width - left - v * kLanes);
#pragma GCC unroll 11
      for (int r = 0; r < (kRows - 1) * kStride + kTaps; ++r) {
        if (top + r < 0 || top + r >= d.down.input) continue;
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const float* from = d.x + ((top + r) * width + left + v * kLanes);
          const Vec x = kIsAtEdge ? V::load_lanes(from, inside[v]) : V::load(from);
#pragma GCC unroll 4
          for (int o = 0; o < kRows; ++o) {
            const int k = r - o * kStride;
            if (k >= 0 && k < kTaps) sums[o][v] = V::mul_add(weights[k], x, sums[o][v]);
          }
        }
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) {
      const Index at = column + i % kVectors * kLanes;
      if (row + i / kVectors >= d.down.output || at >= d.across.output) continue;
      float* to = d.y + (row + i / kVectors) * d.across.output + at;
      if (at + kLanes <= d.across.output) {
        V::store(to, sums[i / kVectors][i % kVectors]);
      } else {
        V::store_n(to, sums[i / kVectors][i % kVectors], d.across.output - at);
      }
    }
  }
};

}  // namespace rondel::kernels
