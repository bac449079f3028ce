// Products of float64 matrices, on the compiler's own vectors.
#pragma once

#include "kernels/kernels.h"

namespace rondel::kernels {

// Every output is summed in depth order without FMA, so all tables give the same bits.
template <class V>
class Float64GemmKernel {
 public:
  static void run(const Float64Gemm& g) noexcept {
    Index column = cover<Doubles, V::kAccumulators / 6>(g, 0);
    column = cover<Doubles, 1>(g, column);
    cover<double, 1>(g, column);
  }

 private:
  static constexpr Index kBytes = V::kLanes < 4 ? 16 : V::kLanes * 4;
  using Doubles [[gnu::vector_size(kBytes)]] = double;
  static constexpr int kHeight = 4;
  template <class Vec>
  static constexpr Index kLanesOf = sizeof(Vec) / 8;

  // Takes whole tiles of this width from `column` on, and returns the first column that is left.
  template <class Vec, int kVectors>
  static Index cover(const Float64Gemm& g, Index column) noexcept {
    constexpr Index kWidth = kVectors * kLanesOf<Vec>;
    for (; column + kWidth <= g.columns; column += kWidth) {
      Index row = 0;
      for (; row + kHeight <= g.rows; row += kHeight) tile<Vec, kHeight, kVectors>(g, row, column);
      for (; row < g.rows; ++row) tile<Vec, 1, kVectors>(g, row, column);
    }
    return column;
  }

  template <class Vec, int kRows, int kVectors>
  static void tile(const Float64Gemm& g, Index row, Index column) noexcept {
    constexpr Index kLanes = kLanesOf<Vec>;
    Vec sums[kRows][kVectors] = {};
    for (Index k = 0; k < g.depth; ++k) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        Vec weights;
        __builtin_memcpy(&weights, g.b + k * g.columns + column + v * kLanes, sizeof weights);
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) sums[r][v] += g.a[(row + r) * g.depth + k] * weights;
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      const Vec sum = sums[i / kVectors][i % kVectors];
      __builtin_memcpy(g.c + (row + i / kVectors) * g.columns + column + i % kVectors * kLanes,
                       &sum, sizeof sum);
    }
  }
};

}  // namespace rondel::kernels
