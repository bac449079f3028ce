// Matrix products on packed weights, from one row (a step at batch 1) to thousands.
#pragma once

#include "kernels/kernels.h"

namespace rondel::kernels {

template <class V>
class GemmKernel {
 public:
  [[gnu::noinline]] static void run(const Gemm& g) noexcept {
    if (g.rows <= kMaxRows) {
      if (g.rows > 0) run_rows(g, 0, g.rows);
      return;
    }
    // A band of `a` stays in L2 while the weights stream past it.
    const Index bands = g.rows * g.depth / kBandFloats + 1;
    const Index band_rows = ((g.rows - 1) / bands / kMaxRows + 1) * kMaxRows;
    for (Index row = 0; row < g.rows; row += band_rows) {
      run_rows(g, row, g.rows - row < band_rows ? g.rows - row : band_rows);
    }
  }

 private:
  using Vec = typename V::Vec;
  using Tile = void (*)(const Gemm&, Index row, Index column) noexcept;
  static constexpr Index kPanel = 2 * V::kLanes;
  static constexpr int kMaxRows = 6;
  static constexpr int kMaxPanels = 6;
  static constexpr Index kBandFloats = Index{40} * 1024;

  // A tile of few rows takes more panels, to keep enough independent sums to hide FMA's latency.
  static constexpr int panels_for(int rows) {
    const int panels = V::kAccumulators / (2 * rows);
    return panels < kMaxPanels ? panels : kMaxPanels;
  }

  // Every output is summed in depth order from its bias, whatever the tile's shape.
  template <int kRows, int kPanels>
  static void tile(const Gemm& g, Index row, Index column) noexcept {
    constexpr int kVectors = 2 * kPanels;
    Vec sums[kRows][kVectors];
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = g.bias != nullptr ? V::load(g.bias + column + v * V::kLanes) : V::splat(0);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
    const Index depth = g.depth;
    const Index a_stride = g.a.stride;
    const float* a = g.a.data + row * a_stride;
    const float* w = g.weights + column * depth;
#pragma GCC unroll 2
    for (Index k = 0; k < depth; ++k, ++a, w += kPanel) {
      const auto weight = [&](int v) {
        return V::load(w + v / 2 * depth * kPanel + v % 2 * V::kLanes);
      };
      // Whichever operand has fewer vectors is held in registers.
      if constexpr (kRows < kVectors) {
        Vec x[kRows];
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) x[r] = V::splat(a[r * a_stride]);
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
          const Vec x = V::splat(a[r * a_stride]);
#pragma GCC unroll 12
          for (int v = 0; v < kVectors; ++v) sums[r][v] = V::mul_add(x, y[v], sums[r][v]);
        }
      }
    }
    const Index c_stride = g.c.stride;
    const Index columns_left = g.columns.end - column;
    float* c = g.c.data + row * c_stride + column;
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      const Index left = columns_left - v * V::kLanes;
      if (v < kVectors - 2 || left >= V::kLanes) {
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) V::store(c + r * c_stride + v * V::kLanes, sums[r][v]);
      } else if (left > 0) {
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) {
          V::store_n(c + r * c_stride + v * V::kLanes, sums[r][v], left);
        }
      }
    }
  }

  struct Tiles {
    Tile by_shape[kMaxRows + 1][kMaxPanels + 1] = {};
    Index panels[kMaxRows + 1] = {};
  };

  template <int kRows = kMaxRows, int kPanels = panels_for(kRows)>
  static constexpr Tiles list_tiles() {
    Tiles tiles;
    if constexpr (kPanels > 1) {
      tiles = list_tiles<kRows, kPanels - 1>();
    } else if constexpr (kRows > 1) {
      tiles = list_tiles<kRows - 1>();
    }
    tiles.by_shape[kRows][kPanels] = tile<kRows, kPanels>;
    tiles.panels[kRows] = kPanels;
    return tiles;
  }

  // The next share when `left` items go in pieces of at most `most`. The last two are evened out,
  // since a narrow remainder would be bound by latency.
  static Index next_piece(Index left, Index most) noexcept {
    if (left <= most) return left;
    return left < 2 * most ? (left + 1) / 2 : most;
  }

  static void run_rows(const Gemm& g, Index first_row, Index rows) noexcept {
    static constexpr Tiles kTiles = list_tiles();
    const Index most_panels = kTiles.panels[rows < kMaxRows ? rows : kMaxRows];
    const Index panels = (g.columns.end - g.columns.begin + kPanel - 1) / kPanel;
    for (Index done = 0; done < panels;) {
      const Index width = next_piece(panels - done, most_panels);
      const Index column = g.columns.begin + (g.backwards ? panels - done - width : done) * kPanel;
      for (Index row = 0; row < rows;) {
        const Index height = next_piece(rows - row, kMaxRows);
        kTiles.by_shape[height][width](g, first_row + row, column);
        row += height;
      }
      done += width;
    }
  }
};

}  // namespace rondel::kernels
