// Matrix products on packed float weights, from one row (a step at batch 1) to thousands.
#pragma once

#include <type_traits>

#include "kernels/kernels.h"
#include "kernels/tiles.h"

namespace rondel::kernels {

template <class V, Precision kPrecision = Precision::kFp32>
class GemmKernel {
 public:
  [[gnu::noinline]] static void run(const Gemm& g) noexcept {
    // One row is bound by L2, where four sums keep up. In tiles that L1 can hold, the next call
    // starts with weights that are still there.
    if (kPrecision == Precision::kFp32 && V::kLanes == 16 && g.rows == 1 &&
        2 * kPanel * g.depth <= kL1Floats &&
        (g.columns.end - g.columns.begin) * g.depth > 2 * kL1Floats) {
      return Tiles::template cover<GemmKernel>(g, g, 0, 1, 2);
    }
    if (g.rows <= kMaxHeight) {
      if (g.rows > 0) Tiles::template cover<GemmKernel>(g, g, 0, g.rows);
      return;
    }
    // A band of `a` stays in L2 while the weights stream past it.
    const Index bands = g.rows * g.depth / kBandFloats + 1;
    const Index band_rows = ((g.rows - 1) / bands / kMaxHeight + 1) * kMaxHeight;
    for (Index row = 0; row < g.rows; row += band_rows) {
      Tiles::template cover<GemmKernel>(g, g, row,
                                        g.rows - row < band_rows ? g.rows - row : band_rows);
    }
  }

 private:
  friend TileTable<GemmKernel>;
  friend ProductTiles<V>;
  using Tiles = ProductTiles<V>;
  using Vec = typename V::Vec;
  using Tile = void (*)(const Gemm&, Index row, Index column) noexcept;
  using Weight = std::conditional_t<kPrecision == Precision::kFp32, float, std::uint16_t>;

  static constexpr Index kPanel = Tiles::kPanel;
  static constexpr int kMaxHeight = 6;
  // Eight sums hide FMA's latency, and more streams of weights read L3 more slowly.
  static constexpr int kMaxPanels = 4;
  static constexpr Index kPrefetchDepth = 32;
  static constexpr Index kL1Floats = Index{8} * 1024;
  static constexpr Index kBandFloats = Index{40} * 1024;

  // A tile of few rows takes more panels, to keep enough independent sums to hide FMA's latency.
  static constexpr int width_for(int rows) {
    const int panels = V::kAccumulators / (2 * rows);
    return panels < kMaxPanels ? panels : kMaxPanels;
  }

  // One of the two vectors in a panel's row.
  [[gnu::always_inline]] static Vec load_weights(const Weight* row, int half) noexcept {
    if constexpr (kPrecision == Precision::kFp32) {
      return V::load(row + half * V::kLanes);
    } else if constexpr (kPrecision == Precision::kF16) {
      return V::load_f16(row + half * V::kLanes);
    } else {
      return half == 0 ? V::low_bf16(V::load_ints(row)) : V::high_bf16(V::load_ints(row));
    }
  }

  // Where the columns end in the first half of a narrow tile's last panel, the other half would be
  // a large share of its work.
  template <int kRows, int kPanels>
  static void tile(const Gemm& g, Index row, Index column) noexcept {
    if constexpr (kPrecision == Precision::kFp32 && kPanels <= 2 && kRows > 2) {
      if (g.columns.end - column <= (2 * kPanels - 1) * V::kLanes)
        return multiply<kRows, 2 * kPanels - 1>(g, row, column);
    }
    multiply<kRows, 2 * kPanels>(g, row, column);
  }

  // Every output is summed in depth order from its bias, whatever the tile's shape.
  template <int kRows, int kVectors>
  [[gnu::noinline]] static void multiply(const Gemm& g, Index row, Index column) noexcept {
    Vec sums[kRows][kVectors];
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = g.bias != nullptr ? V::load(g.bias + column + v * V::kLanes) : V::splat(0);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }

    const float* a[kRows];
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) a[r] = g.a.data + Tiles::place_of(g, row + r).a;
    const Index depth = g.depth;
    const Weight* w = static_cast<const Weight*>(g.weights) + column * depth;
#pragma GCC unroll 2
    for (Index k = 0; k < depth; ++k, w += kPanel) {
      // The processor's own prefetcher falls behind on weights from L3: by 10% at 1,024 units.
      if constexpr (kRows >= 3) __builtin_prefetch(w + kPrefetchDepth * kPanel);
      const auto weight = [&](int v) { return load_weights(w + v / 2 * depth * kPanel, v % 2); };
      // Whichever operand has fewer vectors is held in registers.
      if constexpr (kRows < kVectors) {
        Vec x[kRows];
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) x[r] = V::splat(a[r][k]);
#pragma GCC unroll 12
        for (int v = 0; v < kVectors; ++v) {
          const Vec y = weight(v);
#pragma GCC unroll 6
          for (int r = 0; r < kRows; ++r) sums[r][v] = V::mul_add(x[r], y, sums[r][v]);
        }
      } else {
        Vec y[kVectors];
#pragma GCC unroll 12
        for (int v = 0; v < kVectors; ++v) y[v] = weight(v);
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) {
          const Vec x = V::splat(a[r][k]);
#pragma GCC unroll 12
          for (int v = 0; v < kVectors; ++v) sums[r][v] = V::mul_add(x, y[v], sums[r][v]);
        }
      }
    }
    Tiles::template store<kRows, kVectors>(g, row, column,
                                           [&](int r, int v) { return sums[r][v]; });
  }
};

}  // namespace rondel::kernels
